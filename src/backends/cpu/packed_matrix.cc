#include "backends/cpu/packed_matrix.h"

#include <cstring>

namespace oarlock::cpu {
namespace {

// Measured on Zen 3. A panel's block stays in L1 while the rows pass over it; the rows' block and the block
// of sums between two blocks of depth stay in L2.
constexpr int64_t kBlockDepth = 384;
constexpr int64_t kBlockRows = 144;
constexpr int64_t kBlockColumns = 512;

// A smaller matrix is likely to be in L2 already.
constexpr int64_t kPrefetchedSize = 16 << 10;

// The number of vectors in a panel that spends the fewest cycles on that many vectors of columns.
int64_t best_panel_vectors(const ProductKernel& kernel, int64_t vectors) {
  const auto cost_per_row = [&](int64_t count) {
    // A tile waits on its multiply-adds, on its loads or on latency; loads count a little even when hidden.
    const int64_t rows = kernel.tile_rows[count];
    const auto loads = static_cast<double>(rows + count);
    return count == 0 ? 0
                      : (std::max({static_cast<double>(rows * count), 1.25 * loads, 10.}) +
                         0.01 * static_cast<double>(count * count)) /
                            static_cast<double>(rows);
  };
  int64_t best = 1;
  double least = 1e300;
  for (int64_t count = 1; kernel.tile_rows[count] > 0; ++count) {
    const int64_t whole = vectors / count;
    const double cost = static_cast<double>(whole) * cost_per_row(count) + cost_per_row(vectors % count);
    if (cost < least) std::tie(best, least) = std::pair(count, cost);
  }
  return best;
}

// Calls `visit(source offset, packed offset)` for each element of one panel, counting from its first.
template <class Visit>
void for_each_element(const MatrixLayout& layout, const Panels& panels, int64_t panel, const Visit& visit) {
  const int64_t width = panels.width_of(panel);
  for (int64_t k = 0; k < panels.depth; ++k) {
    const int64_t row = layout.row_offset(k);
    const int64_t first = k * width - k % panels.fold * (width - 1);
    for (int64_t j = 0; j < panels.columns_of(panel); ++j) {
      visit(row + j * layout.column_stride, first + j * panels.fold);
    }
  }
}

// `from` is the panel's first column.
void pack_panel(const Kernels& kernels, const float* from, const MatrixLayout& layout, const Panels& panels,
                int64_t panel, float* to) {
  const int64_t columns = panels.columns_of(panel);
  const int64_t width = panels.width_of(panel);
  if (panels.fold == 1 && layout.taps == 1 && layout.run_stride == 1) {
    kernels.transpose(from, layout.column_stride, columns, layout.run, to, width);
  } else if (panels.fold == 1 && layout.tap_stride == 1) {
    for (int64_t i = 0; i < layout.run; ++i) {
      kernels.transpose(from + i * layout.run_stride, layout.column_stride, columns, layout.taps,
                        to + i * width, layout.run * width);
    }
  } else {
    for_each_element(layout, panels, panel, [&](int64_t plain, int64_t place) { to[place] = from[plain]; });
  }
}

// For a source whose rows are contiguous. It is read a few rows at a time, so that each is read straight
// through.
void pack_rows(const float* source, int64_t stride, const Panels& panels, float* packed) {
  constexpr int64_t kRowsAtOnce = 16;
  for (int64_t first = 0; first < panels.depth; first += kRowsAtOnce) {
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const int64_t width = panels.width_of(panel);
      const int64_t columns = panels.columns_of(panel);
      for (int64_t k = first; k < std::min(first + kRowsAtOnce, panels.depth); ++k) {
        const float* from = source + k * stride + panel * panels.width;
        float* to = packed + panels.offset(panel) + k * width;
        int64_t j = 0;
        for (; j + 4 <= columns; j += 4) std::memcpy(to + j, from + j, 4 * sizeof(float));
        for (; j < columns; ++j) to[j] = from[j];
      }
    }
  }
}

// A block of the depth: whole taps, or a piece of one tap's run.
struct DepthBlock {
  int64_t tap, taps, start, run;
};

DepthBlock depth_block(const PanelProduct& product, int64_t step, int64_t most, int64_t tap, int64_t start) {
  const auto even_piece = [](int64_t total, int64_t limit) {
    return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
  };
  if (product.run > most) {
    const int64_t rest = product.run - start;
    return {tap, 1, start, std::min(rest, round_up(even_piece(rest, most), step))};
  }
  return {tap, product.taps == 1 ? 1 : even_piece(product.taps - tap, most / product.run), 0, product.run};
}

// All of the depth, for a block of rows and panels.
void multiply_block(const PanelProduct& whole, const Panels& panels, Interval rows, Interval chosen,
                    int64_t most_depth, bool prefetch) {
  PanelProduct p = whole;
  p.first_row = rows.begin;
  p.m = rows.end;
  p.fold = panels.fold;
  for (int64_t done = 0, tap = 0, start = 0; done < panels.depth;) {
    const DepthBlock block = depth_block(whole, panels.depth_step, most_depth, tap, start);
    const int64_t depth = block.taps * block.run;
    const bool last = done + depth == panels.depth;
    p.a = whole.a + block.start;
    p.tap_offsets = whole.tap_offsets + block.tap;
    p.taps = block.taps;
    p.run = block.run;
    p.accumulate = whole.accumulate || done > 0;
    p.epilogue = last ? whole.epilogue : Epilogue();
    const auto start_of = [&](int64_t panel, int64_t row) {
      return panels.offset(panel) + row * panels.width_of(panel);
    };
    for (int64_t panel = chosen.begin; panel < chosen.end; ++panel) {
      const int64_t column = panel * panels.width;
      p.panel = whole.panel + start_of(panel, done);
      p.columns = panels.columns_of(panel);
      if (whole.initial_sums != nullptr) p.initial_sums = whole.initial_sums + column;
      p.first_channel = whole.first_channel + column;
      p.upcoming_c_offset = panel + 1 < chosen.end ? panels.width
                            : last ? rows.size() * whole.c_stride - (panel - chosen.begin) * panels.width
                                   : 0;
      if (prefetch) {
        const int64_t next = panel + 1 < chosen.end ? start_of(panel + 1, done)
                             : last                 ? panels.offset(panel + 1)
                                                    : start_of(chosen.begin, done + depth);
        p.upcoming = whole.panel + std::min(next, panels.size());
        p.upcoming_size = std::clamp<int64_t>(panels.size() - next, 0, depth * panels.width);
      }
      panels.kernel->multiply_panel(p);
    }
    done += depth;
    start += block.run;
    if (start == whole.run) std::tie(tap, start) = std::pair(tap + block.taps, 0);
  }
}

}  // namespace

Panels::Panels(const ProductKernel& product, int64_t vector_lanes, int64_t rows, int64_t all_columns,
               int64_t folded)
    : kernel(&product),
      depth(rows),
      columns(all_columns),
      fold(folded),
      lanes(vector_lanes / fold),
      width(fold > 1 ? round_up(columns, lanes)
                     : lanes * best_panel_vectors(product, ceil_div(columns, lanes))),
      depth_step(fold),
      block_rows(kBlockRows) {}

Panels Panels::of_floats(const Kernels& kernels, const MatrixLayout& layout) {
  // Unfolding the sums costs as much as a few steps of the depth.
  constexpr int64_t kLeastFoldedDepth = 16;
  const int64_t depth = layout.taps * layout.run;
  const int64_t halves = ceil_div(2 * layout.columns, kernels.lanes);
  int64_t fold = 1;
  if (kernels.lanes >= kLeastFoldedLanes && depth >= kLeastFoldedDepth) {
    if (layout.run % 2 == 0 && (halves == 1 || (halves == 3 && depth >= 2 * kLeastFoldedDepth))) fold = 2;
    if (layout.run % 4 == 0 && 4 * layout.columns <= kernels.lanes) fold = 4;
  }
  return {kernels.product, kernels.lanes, depth, layout.columns, fold};
}

void pack(const Kernels& kernels, const float* source, const MatrixLayout& layout, const Panels& panels,
          float* packed) {
  if (panels.columns % panels.lanes != 0)
    std::fill(packed + panels.offset(panels.count() - 1), packed + panels.size(), 0.f);
  const bool even_rows = layout.taps == 1 || layout.tap_stride == layout.run * layout.run_stride;
  if (layout.column_stride == 1 && even_rows && panels.fold == 1)
    return pack_rows(source, layout.run_stride, panels, packed);
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    pack_panel(kernels, source + panel * panels.width * layout.column_stride, layout, panels, panel,
               packed + panels.offset(panel));
  }
}

PackedMatrices::PackedMatrices(const Kernels& kernels, const float* source, const MatrixLayout& layout,
                               int64_t groups)
    : panels(Panels::of_floats(kernels, layout)) {
  pack_groups(kernels, source, layout, groups);
}

void PackedMatrices::pack_groups(const Kernels& kernels, const float* source, const MatrixLayout& layout,
                                 int64_t groups) {
  storage = Tensor(DType::kFloat32, {groups, panels.size()});
  for (int64_t index = 0; index < groups; ++index) {
    pack(kernels, source + index * panels.depth * panels.columns, layout, panels,
         storage.data<float>() + index * panels.size());
  }
}

PackedMatrices::PackedMatrices(const Kernels& kernels, Tensor plain, const MatrixLayout& layout,
                               int64_t groups, const Panels& shape)
    : panels(shape) {
  // If each column is contiguous, a panel takes the very room that its columns had, and no new page is
  // touched.
  if (!plain.is_sole_owner() || layout.column_stride != panels.depth || panels.columns % panels.lanes != 0) {
    pack_groups(kernels, plain.data<float>(), layout, groups);
    return;
  }
  storage = std::move(plain);
  std::vector<float> columns(panels.width * panels.depth);
  for (int64_t index = 0; index < groups * panels.count(); ++index) {
    const int64_t panel = index % panels.count();
    float* place = storage.data<float>() + index / panels.count() * panels.size() + panels.offset(panel);
    std::copy_n(place, panels.columns_of(panel) * panels.depth, columns.data());
    pack_panel(kernels, columns.data(), layout, panels, panel, place);
  }
}

Tensor PackedMatrices::unpacked(const MatrixLayout& layout) const {
  const int64_t groups = storage.size() / panels.size();
  Tensor plain(DType::kFloat32, {groups, panels.depth, panels.columns});
  for (int64_t index = 0; index < groups; ++index) {
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      float* to = plain.data<float>() + index * panels.depth * panels.columns +
                  panel * panels.width * layout.column_stride;
      const float* from = group(index) + panels.offset(panel);
      for_each_element(layout, panels, panel,
                       [&](int64_t offset, int64_t place) { to[offset] = from[place]; });
    }
  }
  return plain;
}

void PackedMatrices::multiply(PanelProduct product, int64_t index, Interval chosen) const {
  product.panel = group(index);
  product.first_channel = index * panels.columns;
  if (!initial_sums.empty()) product.initial_sums = initial_sums.data() + product.first_channel;
  cpu::multiply(product, panels, chosen);
}

std::shared_ptr<const PackedMatrices> packed_weight(const Kernels& kernels, const Weight& weight,
                                                    const MatrixLayout& layout, int64_t groups) {
  const std::string name =
      format("{} panels {}", kernels.name, Shape{layout.columns, layout.column_stride, layout.taps, groups});
  return weight.form<PackedMatrices>(name, [&] {
    PackedMatrices packed(kernels, weight.tensor(), layout, groups, Panels::of_floats(kernels, layout));
    weight.recover_from([packed, layout] { return packed.unpacked(layout); });
    return packed;
  });
}

PanelProduct matrix_product(const float* a, int64_t a_stride, int64_t m, int64_t depth, void* c,
                            int64_t c_stride) {
  static constexpr int64_t kOnlyTap = 0;
  return {.a = a,
          .a_stride = a_stride,
          .line_length = m,
          .tap_offsets = &kOnlyTap,
          .taps = 1,
          .run = depth,
          .m = m,
          .c = c,
          .c_stride = c_stride};
}

void multiply(const PanelProduct& product, const Panels& panels, Interval chosen) {
  // With a single tile of rows each weight is read once, so blocks would gain nothing.
  if (product.m <= panels.tile_rows()) {
    return multiply_block(product, panels, {0, product.m}, chosen, panels.depth, false);
  }
  const int64_t block_rows = even_block(product.m, panels.block_rows);
  // Integer sums have nowhere to wait between two blocks of depth.
  const int64_t block_depth = product.initial_sums != nullptr ? panels.depth : kBlockDepth;
  const int64_t block_panels =
      panels.depth > block_depth ? ceil_div(kBlockColumns, panels.width) : panels.count();
  for (int64_t row = 0; row < product.m; row += block_rows) {
    for (int64_t panel = chosen.begin; panel < chosen.end; panel += block_panels) {
      multiply_block(product, panels, {row, std::min(row + block_rows, product.m)},
                     {panel, std::min(panel + block_panels, chosen.end)}, block_depth,
                     panels.size() > kPrefetchedSize);
    }
  }
}

}  // namespace oarlock::cpu
