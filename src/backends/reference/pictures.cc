// Convolution, pooling and resizing of [N, H, W, C] pictures.
#include <cfloat>

#include "backends/reference/loops.h"
#include "base/run_guard.h"
#include "graph/sampling.h"

namespace oarlock::reference {
namespace {

struct Picture {
  Picture(const Shape& shape, std::vector<double> elements)
      : count(shape[0]), height(shape[1]), width(shape[2]), channels(shape[3]), values(std::move(elements)) {}

  static Picture read(const Tensor& tensor) { return {tensor.shape(), tensor.to_vector<double>()}; }
  static Picture zeros(const Tensor& like) { return {like.shape(), std::vector<double>(like.size())}; }

  bool contains(int64_t y, int64_t x) const { return y >= 0 && y < height && x >= 0 && x < width; }
  double* pixel(int64_t n, int64_t y, int64_t x) {
    return values.data() + ((n * height + y) * width + x) * channels;
  }

  template <class Function>
  void for_each_pixel(const Function& function) {
    for (int64_t i = 0; i * channels < std::ssize(values); ++i) {
      RunGuard::checkpoint();
      function(i / width / height, i / width % height, i % width, values.data() + i * channels);
    }
  }

  int64_t count, height, width, channels;
  std::vector<double> values;
};

// Calls `function(tap, y, x)` for each tap of the window at (row, column) that lands inside `picture`.
template <class Function>
void for_each_tap(const std::array<WindowAxis, 2>& window, const Extents& extents, int64_t row,
                  int64_t column, const Picture& picture, const Function& function) {
  for (int64_t tap = 0; tap < window[0].size * window[1].size; ++tap) {
    const int64_t y =
        row * window[0].stride + tap / window[1].size * window[0].dilation - extents(window[0].before);
    const int64_t x =
        column * window[1].stride + tap % window[1].size * window[1].dilation - extents(window[1].before);
    if (picture.contains(y, x)) function(tap, y, x);
  }
}

}  // namespace

void compute(const core::Conv& op, const Call& call) {
  Picture input = Picture::read(call.inputs[0]);
  Picture output = Picture::zeros(call.outputs[0]);
  const std::vector<double> filter = call.inputs[1].to_vector<double>();
  const int64_t taps = op.window[0].size * op.window[1].size;
  const int64_t group_inputs = input.channels / op.groups;
  const int64_t group_outputs = output.channels / op.groups;
  output.for_each_pixel([&](int64_t n, int64_t row, int64_t column, double* result) {
    for_each_tap(op.window, call.extents, row, column, input, [&](int64_t tap, int64_t y, int64_t x) {
      for (int64_t o = 0; o < output.channels; ++o) {
        const double* group = input.pixel(n, y, x) + o / group_outputs * group_inputs;
        double total = 0;
        for (int64_t c = 0; c < group_inputs; ++c)
          total += group[c] * filter[(o * group_inputs + c) * taps + tap];
        result[o] += total;
      }
    });
  });
  store(output.values, call.outputs[0]);
}

void compute(const core::ConvTranspose& op, const Call& call) {
  Picture input = Picture::read(call.inputs[0]);
  Picture output = Picture::zeros(call.outputs[0]);
  const std::vector<double> filter = call.inputs[1].to_vector<double>();
  const int64_t taps = op.window[0].size * op.window[1].size;
  input.for_each_pixel([&](int64_t n, int64_t row, int64_t column, const double* pixel) {
    for_each_tap(op.window, call.extents, row, column, output, [&](int64_t tap, int64_t y, int64_t x) {
      double* result = output.pixel(n, y, x);
      for (int64_t c = 0; c < input.channels; ++c) {
        for (int64_t o = 0; o < output.channels; ++o)
          result[o] += pixel[c] * filter[(c * output.channels + o) * taps + tap];
      }
    });
  });
  store(output.values, call.outputs[0]);
}

void compute(const core::Pool& op, const Call& call) {
  if (call.outputs[0].size() == 0) return;
  Picture input = Picture::read(call.inputs[0]);
  Picture output = Picture::zeros(call.outputs[0]);
  const std::vector<PoolSpan> rows = pool_spans(op, 0, input.height, output.height, call.extents);
  const std::vector<PoolSpan> columns = pool_spans(op, 1, input.width, output.width, call.extents);
  const bool largest = op.kind == PoolKind::kMax;
  output.for_each_pixel([&](int64_t n, int64_t row, int64_t column, double* result) {
    for (int64_t c = 0; c < output.channels; ++c) {
      double total = largest ? -FLT_MAX : 0;
      for (int64_t y = rows[row].begin; y < rows[row].end && input.width > 0; ++y) {
        for (int64_t x = columns[column].begin; x < columns[column].end; ++x) {
          total = combined(largest ? Combine::kMax : Combine::kSum, total, input.pixel(n, y, x)[c]);
        }
      }
      result[c] = largest ? total : total / static_cast<double>(rows[row].divisor * columns[column].divisor);
    }
  });
  store(output.values, call.outputs[0]);
}

void compute(const core::Resize& op, const Call& call) {
  if (call.outputs[0].size() == 0) return;
  Picture input = Picture::read(call.inputs[0]);
  Picture output = Picture::zeros(call.outputs[0]);
  const std::vector<ResizeTaps> rows = resize_taps(op, 0, input.height, output.height);
  const std::vector<ResizeTaps> columns = resize_taps(op, 1, input.width, output.width);
  const int taps = tap_count(op.sampling.method);
  output.for_each_pixel([&](int64_t n, int64_t row, int64_t column, double* result) {
    for (int i = 0; i < taps; ++i) {
      for (int j = 0; j < taps; ++j) {
        const double* pixel = input.pixel(n, rows[row].positions[i], columns[column].positions[j]);
        const double weight = double{rows[row].weights[i]} * columns[column].weights[j];
        for (int64_t c = 0; c < output.channels; ++c) result[c] += weight * pixel[c];
      }
    }
  });
  store(output.values, call.outputs[0]);
}

}  // namespace oarlock::reference
