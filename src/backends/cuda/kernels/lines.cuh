// Operators that work along lines. The team of a line is one thread, or else a whole block of whole warps:
// lanes lie along x and lines along y. `in(j)` gives element j of the line.

inline i64 this_line() { return (i64)blockIdx.x * blockDim.y + threadIdx.y; }
inline bool leads_team() { return threadIdx.x == 0; }
inline void sync_team() {
  if (blockDim.x > 1) __syncthreads();
}

#define ACROSS_TEAM(j, count) for (i64 j = threadIdx.x; j < (count); j += blockDim.x)

template <class T>
struct Candidate {
  T value;
  i64 place;
};  // A negative place is none.

template <class T>
inline T exchange(T x, int distance) {
  return __shfl_xor_sync(0xffffffffu, x, distance);
}
template <class T>
inline Candidate<T> exchange(Candidate<T> x, int distance) {
  const T value = exchange(x.value, distance);
  return {value, exchange(x.place, distance)};
}

// Combines each thread's x. All of the team call it, and all get the result.
template <class T, class Combine>
inline T team_total(T x, Combine combine) {
  if (blockDim.x == 1) return x;
  for (int distance = 16; distance > 0; distance /= 2) x = combine(x, exchange(x, distance));
  if (blockDim.x == 32) return x;
  __shared__ T of_warp[16];
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
  __syncthreads();
  x = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) x = combine(x, of_warp[warp]);
  return x;
}

template <class T>
struct Sum {
  T operator()(T a, T b) const { return Add(a, b); }
};
template <class T>
struct Product {
  T operator()(T a, T b) const { return Multiply(a, b); }
};
template <class T>
struct Largest {
  T operator()(T a, T b) const { return Max(a, b); }
};
template <class T>
struct Least {
  T operator()(T a, T b) const { return Min(a, b); }
};
template <class T>
struct Latest {
  T operator()(T, T b) const { return b; }
};

template <class T, class Combine, class In>
inline T line_total(i64 extent, T neutral, Combine combine, In in) {
  T total = neutral;
  ACROSS_TEAM(j, extent) total = combine(total, (T)in(j));
  return team_total(total, combine);
}

// One line of a tensor [outer, extent, inner].
template <class S>
struct Line {
  S* first;
  i64 extent, inner;

  Line(S* tensor, i64 line, i64 extent, i64 inner)
      : first(tensor + line / inner * extent * inner + line % inner), extent(extent), inner(inner) {}
  template <class T>
  void set(i64 j, T x) const {
    store(first + j * inner, x);
  }
};

template <class T, bool kMean, class S, class Combine, class In>
inline void reduce(S* out, i64 extent, T neutral, Combine combine, In in) {
  T total = line_total(extent, neutral, combine, in);
  const bool is_float = (T)0.5 != 0;
  if (kMean && (extent > 0 || is_float)) total /= (T)extent;
  if (leads_team()) store(out, total);
}

// For a team of one.
template <class T, class S, class Combine, class In>
inline void scan(Line<S> out, Combine combine, In in) {
  T total = 0;
  for (i64 j = 0; j < out.extent; ++j) {
    total = j == 0 ? (T)in(j) : combine(total, (T)in(j));
    out.set(j, total);
  }
}

template <class T, class S, class In>
inline void softmax(Line<S> out, T lowest_exponent, In in) {
  if (out.extent == 0) return;
  const T largest = line_total(out.extent, (T)in(0), Largest<T>(), in);
  const auto power = [&](i64 j) { return Exp(Max((T)in(j)-largest, lowest_exponent)); };
  const T total = line_total(out.extent, (T)0, Sum<T>(), power);
  ACROSS_TEAM(j, out.extent) out.set(j, power(j) / total);
}

template <class T, class S, class In, class Gain, class Bias>
inline void normalize(Line<S> out, T epsilon, In in, Gain gain, Bias bias) {
  const T mean = line_total(out.extent, (T)0, Sum<T>(), in) / (T)out.extent;
  const auto square = [&](i64 j) {
    const T distance = in(j)-mean;
    return distance * distance;
  };
  const T scale = 1 / Sqrt(line_total(out.extent, (T)0, Sum<T>(), square) / (T)out.extent + epsilon);
  ACROSS_TEAM(j, out.extent) out.set(j, (in(j)-mean) * scale * gain(j) + bias(j));
}

// Picks the candidate that comes first, and of equal ones the earlier.
template <class T>
struct Order {
  bool largest, nan_first;

  bool precedes(Candidate<T> a, Candidate<T> b) const {
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a_is_nan != b_is_nan) return a_is_nan == nan_first;
    if (a_is_nan || a.value == b.value) return a.place < b.place;
    return (a.value > b.value) == largest;
  }
  Candidate<T> operator()(Candidate<T> a, Candidate<T> b) const {
    return b.place < 0 || (a.place >= 0 && precedes(a, b)) ? a : b;
  }
};

// The first element in that order after `last`, which may be none.
template <class T, class In>
inline Candidate<T> next_in_order(i64 extent, Order<T> order, Candidate<T> last, In in) {
  return line_total(extent, Candidate<T>{0, -1}, order, [&](i64 j) {
    const Candidate<T> each{(T)in(j), j};
    return last.place < 0 || order.precedes(last, each) ? each : Candidate<T>{0, -1};
  });
}

template <class T, class In>
inline void arg_reduce(i64* out, i64 extent, bool largest, In in) {
  const i64 place = next_in_order(extent, Order<T>{largest, true}, Candidate<T>{0, -1}, in).place;
  if (leads_team()) *out = place < 0 ? 0 : place;
}

template <class T, class S, class In>
inline void top_k(Line<S> values, Line<i64> places, i64 extent, bool largest, In in) {
  Candidate<T> last{0, -1};
  for (i64 k = 0; k < values.extent; ++k) {
    last = next_in_order(extent, Order<T>{largest, largest}, last, in);
    if (!leads_team()) continue;
    values.set(k, last.value);
    places.set(k, last.place);
  }
}

// For a team of one. It owns one column of every `shares`-th row, so updates arrive in order without atomics.
template <class T, class S, class Combine>
inline void scatter(i64 line, S* out, i64 rows, i64 width, i64 shares, const i64* indices, i64 count,
                    const S* updates, Combine combine, Fault fault) {
  const i64 column = peel(line, width);
  for (i64 i = 0; i < count; ++i) {
    if (!fault.admits(indices[i], rows)) return;
    if (indices[i] % shares != line) continue;
    S* target = out + indices[i] * width + column;
    store(target, combine((T)load(target), (T)load(updates + i * width + column)));
  }
}
