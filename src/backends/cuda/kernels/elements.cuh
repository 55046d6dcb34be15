// Operators that give one element of their result from its row-major position, so that they can stand inside
// a larger expression. Pictures are [N, H, W, C].

// Drops the last axis from a position, and returns the place along it.
inline i64 peel(i64& position, i64 extent) {
  const i64 rest = position / extent, place = position - rest * extent;
  position = rest;
  return place;
}

// Whether a position lies in the region of an Update, and where. It is given the axes from last to first.
struct Region {
  i64 rest, position, stride;
  bool inside;

  explicit Region(i64 whole) : rest(whole), position(0), stride(1), inside(true) {}

  void take(i64 extent, i64 start, i64 count, i64 step) {
    const i64 distance = peel(rest, extent) - start, place = distance / step;
    inside = inside && place * step == distance && place >= 0 && place < count;
    if (inside) position += place * stride;
    stride *= count;
  }
};

struct Extent {
  i64 height, width, channels;
};
struct Window {
  i64 size, stride, dilation, before;
};

struct Pixel {
  i64 picture, row, column, channel;

  Pixel(i64 position, Extent extent) {
    channel = peel(position, extent.channels);
    column = peel(position, extent.width);
    row = peel(position, extent.height);
    picture = position;
  }
};

template <class S>
struct Picture {
  const S* elements;
  Extent extent;

  const S* at(i64 picture, i64 y, i64 x) const {
    return elements + ((picture * extent.height + y) * extent.width + x) * extent.channels;
  }
};

template <class S>
struct Filter {
  const S* elements;
  i64 output_stride, tap_stride, input_stride;
};

template <class T, class S, class F>
inline T dot(const S* x, const F* w, i64 stride, i64 count, T total) {
  for (i64 k = 0; k < count; ++k) total = MultiplyAdd((T)load(x + k), (T)load(w + k * stride), total);
  return total;
}

template <class T, class S, class F>
inline T convolve(Pixel to, Picture<S> x, Filter<F> filter, Window rows, Window columns, i64 group_inputs,
                  i64 group_outputs) {
  const i64 first_channel = to.channel / group_outputs * group_inputs;
  const F* weights = filter.elements + to.channel * filter.output_stride;
  T total = 0;
  for (int i = 0; i < (int)rows.size; ++i) {
    const i64 row = to.row * rows.stride + i * rows.dilation - rows.before;
    if (row < 0 || row >= x.extent.height) continue;
    for (int j = 0; j < (int)columns.size; ++j) {
      const i64 column = to.column * columns.stride + j * columns.dilation - columns.before;
      if (column < 0 || column >= x.extent.width) continue;
      total =
          dot(x.at(to.picture, row, column) + first_channel,
              weights + (i * columns.size + j) * filter.tap_stride, filter.input_stride, group_inputs, total);
    }
  }
  return total;
}

// Input row r reaches output row r * stride + tap - before, so only every stride-th tap reaches a given one.
template <class T, class S, class F>
inline T convolve_transposed(Pixel to, Picture<S> x, Filter<F> filter, Window rows, Window columns) {
  const i64 top = to.row + rows.before, left = to.column + columns.before;
  const F* weights = filter.elements + to.channel * filter.output_stride;
  T total = 0;
  for (i64 row = top / rows.stride, i = top % rows.stride; row >= 0 && i < rows.size;
       --row, i += rows.stride) {
    if (i < 0 || row >= x.extent.height) continue;
    for (i64 column = left / columns.stride, j = left % columns.stride; column >= 0 && j < columns.size;
         --column, j += columns.stride) {
      if (j < 0 || column >= x.extent.width) continue;
      total = dot(x.at(to.picture, row, column), weights + (i * columns.size + j) * filter.tap_stride,
                  filter.input_stride, x.extent.channels, total);
    }
  }
  return total;
}

// The host fills tables of these two, which are laid out as in graph/sampling.h.
struct PoolSpan {
  i64 begin, end, divisor;
};
struct ResizeTaps {
  i64 positions[4];
  float weights[4];
};

template <class T, bool kLargest, class S>
inline T pool(Pixel to, Picture<S> x, const PoolSpan* rows, const PoolSpan* columns) {
  const PoolSpan down = rows[to.row], across = columns[to.column];
  T total = kLargest ? -3.402823466e38f : 0;
  for (i64 row = down.begin; row < down.end; ++row) {
    for (i64 column = across.begin; column < across.end; ++column) {
      const T element = load(x.at(to.picture, row, column) + to.channel);
      total = kLargest ? Max(total, element) : total + element;
    }
  }
  return kLargest ? total : total / (T)(down.divisor * across.divisor);
}

template <class T, int kTaps, class S>
inline T resize(Pixel to, Picture<S> x, const ResizeTaps* rows, const ResizeTaps* columns) {
  const ResizeTaps &down = rows[to.row], &across = columns[to.column];
  T total = 0;
  for (int i = 0; i < kTaps; ++i) {
    for (int j = 0; j < kTaps; ++j) {
      const T element = load(x.at(to.picture, down.positions[i], across.positions[j]) + to.channel);
      total = MultiplyAdd((T)down.weights[i] * across.weights[j], element, total);
    }
  }
  return total;
}
