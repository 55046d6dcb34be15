#include "arrays.h"

#include <bit>

#include "half.h"
#include "simulator.h"

namespace simulator {
namespace {

struct Half {
  explicit Half(float value = 0) : bits(to_half(value)) {}
  operator float() const { return from_half(bits); }  // NOLINT(google-explicit-constructor)
  unsigned short bits;
};

constexpr std::array kChannelsLast{0, 2, 3, 1}, kChannelsFirst{0, 3, 1, 2};

Four strides_of(const Four& shape) {
  Four strides{};
  for (int64_t axis = 3, stride = 1; axis >= 0; stride *= shape[axis--])
    strides[axis] = shape[axis] == 1 ? 0 : stride;
  return strides;
}

// Calls `visit(row-major position, offset by the strides)`.
template <class Visit>
void walk(const Four& shape, const Four& strides, const Visit& visit) {
  int64_t position = 0;
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      for (int64_t k = 0; k < shape[2]; ++k) {
        const int64_t row = i * strides[0] + j * strides[1] + k * strides[2];
        for (int64_t l = 0; l < shape[3]; ++l) visit(position++, row + l * strides[3]);
      }
    }
  }
}

template <class Visit>
void walk_memory(const Stored& tensor, const Visit& visit) {
  int64_t last = 0;
  for (int axis = 0; axis < 4; ++axis) last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  const auto walk_as = [&]<class T>(T /*type*/) {
    T* elements = reinterpret_cast<T*>(resolve(tensor.address, (last + 1) * sizeof(T)));
    walk(tensor.shape, tensor.strides,
         [&](int64_t position, int64_t offset) { visit(position, elements[offset]); });
  };
  tensor.half ? walk_as(Half()) : walk_as(0.f);
}

#ifdef __x86_64__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void add_row_times_matrix(const float* __restrict row, int64_t depth, const float* __restrict matrix, int64_t stride,
                          float* __restrict sums, int64_t width) {
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < width; ++j) sums[j] += row[k] * matrix[k * stride + j];
  }
}

// Calls `visit(input pixel, output pixel, tap)`, each counted in row-major order, wherever a tap lands
// inside.
template <class Visit>
void for_each_tap(const Four& x, const Four& filter, const Four& y, const Window& window,
                  const Visit& visit) {
  for (int64_t pixel = 0; pixel < y[0] * y[2] * y[3]; ++pixel) {
    for (int64_t tap = 0; tap < filter[2] * filter[3]; ++tap) {
      const int64_t row =
          pixel / y[3] % y[2] * window.strides[0] + tap / filter[3] * window.dilations[0] - window.before[0];
      const int64_t column =
          pixel % y[3] * window.strides[1] + tap % filter[3] * window.dilations[1] - window.before[1];
      if (row >= 0 && row < x[2] && column >= 0 && column < x[3])
        visit((pixel / y[3] / y[2] * x[2] + row) * x[3] + column, pixel, tap);
    }
  }
}

}  // namespace

Array Array::transposed(const std::array<int, 4>& order) const {
  const auto reordered = [&](const Four& four) {
    return Four{four[order[0]], four[order[1]], four[order[2]], four[order[3]]};
  };
  Array result(reordered(shape));
  walk(result.shape, reordered(strides_of(shape)),
       [&](int64_t to, int64_t from) { result.values[to] = values[from]; });
  return result;
}

void Array::round_to_half() {
  for (float& value : values) value = Half(value);
}

void Array::round_to_tf32() {
  for (float& value : values) value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffU);
}

Array Stored::read() const {
  Array array(shape);
  walk_memory(*this, [&](int64_t position, const auto& element) { array.values[position] = element; });
  return array;
}

void Stored::write(const Array& array) const {
  expect(array.shape == shape, "a result has the shape that was declared for it");
  walk_memory(*this, [&]<class T>(int64_t position, T& element) { element = T(array.values[position]); });
}

Array combined(Array a, const Array& b, const std::function<float(float, float)>& function) {
  for (int axis = 0; axis < 4; ++axis)
    expect(b.shape[axis] == 1 || b.shape[axis] == a.shape[axis], "operands broadcast");
  walk(a.shape, strides_of(b.shape),
       [&](int64_t i, int64_t j) { a.values[i] = function(a.values[i], b.values[j]); });
  return a;
}

Array reduced(const Array& x, const Four& shape, float neutral,
              const std::function<float(float, float)>& function) {
  Array result(shape);
  result.values.assign(result.values.size(), neutral);
  walk(x.shape, strides_of(shape),
       [&](int64_t i, int64_t j) { result.values[j] = function(result.values[j], x.values[i]); });
  return result;
}

Array product(const Array& a, const Array& b) {
  const int64_t rows = a.shape[2], depth = a.shape[3], width = b.shape[3];
  expect(a.shape[0] == b.shape[0] && a.shape[1] == b.shape[1] && depth == b.shape[2],
         "matrices fit each other");
  Array result({a.shape[0], a.shape[1], rows, width});
  for (int64_t row = 0; row < a.shape[0] * a.shape[1] * rows; ++row)
    add_row_times_matrix(&a.values[row * depth], depth, &b.values[row / rows * depth * width], width,
                         &result.values[row * width], width);
  return result;
}

bool Window::fits(const Four& x, const Four& filter, const Four& y) const {
  for (const int axis : {0, 1}) {
    const int64_t room =
        x[axis + 2] + before[axis] + after[axis] - (filter[axis + 2] - 1) * dilations[axis] - 1;
    if (room < 0 || y[axis + 2] != room / strides[axis] + 1) return false;
  }
  return x[0] == y[0] && x[1] % filter[1] == 0 && y[1] == filter[0];
}

Array convolved(const Array& x, const Array& filter, const Window& window, const Four& shape) {
  const Array pixels = x.transposed(kChannelsLast), weights = filter.transposed({2, 3, 1, 0});
  const int64_t inputs = x.shape[1], outputs = shape[1], depth = filter.shape[1],
                width = outputs / (inputs / depth);
  Array y({shape[0], shape[2], shape[3], outputs});
  for_each_tap(x.shape, filter.shape, shape, window, [&](int64_t from, int64_t to, int64_t tap) {
    for (int64_t group = 0; group < inputs / depth; ++group) {
      add_row_times_matrix(&pixels.values[from * inputs + group * depth], depth,
                           &weights.values[tap * depth * outputs + group * width], outputs,
                           &y.values[to * outputs + group * width], width);
    }
  });
  return y.transposed(kChannelsFirst);
}

Array convolved_backward(const Array& dy, const Array& filter, const Window& window, const Four& shape) {
  const Array pixels = dy.transposed(kChannelsLast), weights = filter.transposed({2, 3, 0, 1});
  const int64_t depth = dy.shape[1], width = shape[1];
  Array dx({shape[0], shape[2], shape[3], width});
  for_each_tap(shape, filter.shape, dy.shape, window, [&](int64_t to, int64_t from, int64_t tap) {
    add_row_times_matrix(&pixels.values[from * depth], depth, &weights.values[tap * depth * width], width,
                         &dx.values[to * width], width);
  });
  return dx.transposed(kChannelsFirst);
}

}  // namespace simulator
