// Attention where cuDNN does not take it, and recurrent layers.

template <class S>
struct View {
  S* elements;
  i64 batch_stride, head_stride, row_stride, column_stride;

  S* at(i64 batch, i64 head, i64 row, i64 column) const {
    return elements + batch * batch_stride + head * head_stride + row * row_stride + column * column_stride;
  }
};

// A block for each query, with a thread for each of the result's features at least. The keys pass a block at
// a time, and the sums so far are rescaled whenever the largest score grows. Without a mask, its elements are
// null.
template <class S>
inline void attend(i64 line, i64 heads, i64 query_count, i64 key_count, i64 depth, i64 width, float scale,
                   View<S> queries, View<S> keys, View<S> mask, View<S> values, View<S> out) {
  __shared__ float weights[512];
  const i64 row = peel(line, query_count), head = peel(line, heads), batch = line;
  const float lowest = -3.402823466e38f;
  float largest = lowest, total = 0, feature = 0;
  for (i64 first = 0; first < key_count; first += blockDim.x) {
    const i64 key = first + threadIdx.x, count = Min(key_count - first, (i64)blockDim.x);
    float score = lowest;
    if (key < key_count) {
      score = scale *
              dot(queries.at(batch, head, row, 0), keys.at(batch, head, 0, key), keys.row_stride, depth, 0.f);
      if (mask.elements) score += load(mask.at(batch, head, row, key));
    }
    const float grown = Max(largest, team_total(score, Largest<float>())), shrink = Exp(largest - grown);
    const float weight = key < key_count ? Exp(score - grown) : 0.f;
    largest = grown;
    total = total * shrink + team_total(weight, Sum<float>());
    weights[threadIdx.x] = weight;
    __syncthreads();
    if (threadIdx.x < width)
      feature = dot(weights, values.at(batch, head, first, threadIdx.x), values.row_stride, count,
                    feature * shrink);
    __syncthreads();
  }
  if (threadIdx.x < width)
    store(out.at(batch, head, row, threadIdx.x), key_count > 0 ? feature / total : 0.f);
}

// As in graph/parameters.h, which has the formulas.
struct Cell {
  enum Kind { kSimple, kLstm, kGru, kGruLate };
  enum Activation { kIdentity, kSigmoid, kTanh, kRelu };
  i64 kind, gate, candidate, cell, update_keeps_old, reverse;
};

template <class T>
inline T activate(i64 activation, T x) {
  if (activation == Cell::kSigmoid) return Sigmoid(x);
  if (activation == Cell::kTanh) return Tanh(x);
  return activation == Cell::kRelu ? Max(x, (T)0) : x;
}

template <class T>
struct Recurrence {
  Cell cell;
  i64 rows, width, columns, row_step;
  const T* projected;
  const i64 *starts, *lengths;
  const T *weight, *extra;
  T *all_hidden, *all_cells;   // These hold zeros at first,
  T *last_hidden, *last_cell;  // and these the initial states.
  T* scratch;                  // `columns + width` for each sequence.

  // A team for each sequence.
  void run(i64 sequence, Fault fault) const {
    const i64 start = starts[sequence], length = lengths[sequence];
    if (length == 0) return;
    if (length < 0 || start < 0 || start >= rows || row_step <= 0 ||
        length - 1 > (rows - 1 - start) / row_step)
      return fault.report(sequence, length);
    T* hidden = last_hidden + sequence * width;
    T* product = scratch + sequence * (columns + width);
    for (i64 t = 0; t < length; ++t) {
      const i64 row = start + (cell.reverse ? length - 1 - t : t) * row_step;
      const T* x = projected + row * columns;
      multiply(hidden, product, 0, cell.kind == Cell::kGru ? 2 * width : columns);
      if (cell.kind == Cell::kGru) {
        T* reset = product + columns;
        ACROSS_TEAM(j, width) reset[j] = activate(cell.gate, x[width + j] + product[width + j]) * hidden[j];
        sync_team();
        multiply(reset, product, 2 * width, columns);
      }
      ACROSS_TEAM(j, width) {
        all_hidden[row * width + j] = hidden[j] = next_hidden(x, product, hidden[j], sequence, j);
        if (cell.kind == Cell::kLstm) all_cells[row * width + j] = last_cell[sequence * width + j];
      }
      sync_team();
    }
  }

  void multiply(const T* state, T* product, i64 first, i64 end) const {
    ACROSS_TEAM(j, end - first) product[first + j] = dot(state, weight + first + j, columns, width, (T)0);
    sync_team();
  }

  T next_hidden(const T* x, const T* product, T hidden, i64 sequence, i64 j) const {
    const auto sum = [&](int gate) { return x[gate * width + j] + product[gate * width + j]; };
    if (cell.kind == Cell::kSimple) return activate(cell.candidate, sum(0));
    if (cell.kind == Cell::kLstm) {
      T& state = last_cell[sequence * width + j];
      const auto gate = [&](int index) {
        return activate(cell.gate, sum(index) + state * extra[(index - 1) * width + j]);
      };
      state = activate(cell.candidate, sum(0)) * gate(1) + state * gate(2);
      return gate(3) * activate(cell.cell, state);
    }
    T recurrent = product[2 * width + j];
    if (cell.kind == Cell::kGruLate) recurrent = activate(cell.gate, sum(1)) * (recurrent + extra[j]);
    const T update = activate(cell.gate, sum(0)), keep = cell.update_keeps_old ? update : 1 - update;
    return keep * hidden + (1 - keep) * activate(cell.candidate, x[2 * width + j] + recurrent);
  }
};
