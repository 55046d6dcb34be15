// The right-hand side of a matrix product, stored as panels that the tile kernel reads straight through, and
// the blocking of a product for the caches.
#pragma once

#include "backends/cpu/step.h"

namespace oarlock::cpu {

// Where a [taps * run, columns] matrix lies in its source: element (tap * run + i, column) is at
// tap * tap_stride + i * run_stride + column * column_stride.
struct MatrixLayout {
  int64_t columns, column_stride;
  int64_t run, run_stride;
  int64_t taps = 1, tap_stride = 0;

  int64_t row_offset(int64_t row) const { return row / run * tap_stride + row % run * run_stride; }
};

// A stride for rows of `size` floats, such that they do not fall on the same sets of the cache.
inline int64_t staggered_stride(int64_t size) { return round_up(size, 32) + 16; }

// The size of as few blocks of whole tiles as hold `rows`, with at most `most` in each.
inline int64_t even_block(int64_t rows, int64_t most) {
  constexpr int64_t kRowMultiple = 24;  // Of every tile's rows.
  return round_up(ceil_div(rows, ceil_div(rows, most)), kRowMultiple);
}

// The shape of a packed matrix. Panel p holds its columns for each row in turn, zero-padded to whole vectors;
// with a fold, for that many rows at a time.
struct Panels {
  Panels(const ProductKernel& product, int64_t vector_lanes, int64_t rows, int64_t all_columns,
         int64_t folded = 1);

  // For floats, with the best fold.
  static Panels of_floats(const Kernels& kernels, const MatrixLayout& layout);

  int64_t count() const { return ceil_div(columns, width); }
  int64_t size() const { return depth * round_up(columns, lanes); }
  int64_t offset(int64_t panel) const { return panel * width * depth; }
  int64_t columns_of(int64_t panel) const { return std::min(width, columns - panel * width); }
  int64_t width_of(int64_t panel) const { return round_up(columns_of(panel), lanes); }
  int64_t tile_rows() const { return kernel->tile_rows[width / lanes]; }

  const ProductKernel* kernel;
  int64_t depth, columns, fold;
  int64_t lanes;  // The columns in one vector.
  int64_t width;
  int64_t depth_step;  // A block of the depth is a multiple of this.
  int64_t block_rows;  // The most rows of the left-hand side in a block.
};

void pack(const Kernels& kernels, const float* source, const MatrixLayout& layout, const Panels& panels,
          float* packed);

// One packed matrix for each group.
struct PackedMatrices {
  PackedMatrices(const Kernels& kernels, const float* source, const MatrixLayout& layout, int64_t groups);

  // Overwrites `plain` if nobody else holds it and it has the room.
  PackedMatrices(const Kernels& kernels, Tensor plain, const MatrixLayout& layout, int64_t groups,
                 const Panels& shape);

  Tensor unpacked(const MatrixLayout& layout) const;
  const float* group(int64_t index) const { return storage.data<float>() + index * panels.size(); }

  // Computes the chosen panels of one group, whose channels follow those of the groups before it.
  void multiply(PanelProduct product, int64_t index, Interval chosen) const;

  Panels panels;
  Tensor storage;
  std::vector<int32_t> initial_sums;  // Only for integers.

 private:
  void pack_groups(const Kernels& kernels, const float* source, const MatrixLayout& layout, int64_t groups);
};

// Packs the whole of a float32 weight, once for all who ask. The weight then lets its plain elements go.
std::shared_ptr<const PackedMatrices> packed_weight(const Kernels& kernels, const Weight& weight,
                                                    const MatrixLayout& layout, int64_t groups = 1);

// The product of a plain matrix, with rows `a_stride` apart, into one with rows `c_stride` apart.
PanelProduct matrix_product(const float* a, int64_t a_stride, int64_t m, int64_t depth, void* c,
                            int64_t c_stride);

// Computes the columns of the chosen panels. `product` describes the whole of it: its `panel` is the packed
// matrix, and its `first_channel` that of column 0.
void multiply(const PanelProduct& product, const Panels& panels, Interval chosen);

inline void multiply(const PanelProduct& product, const Panels& panels) {
  multiply(product, panels, {0, panels.count()});
}

}  // namespace oarlock::cpu
