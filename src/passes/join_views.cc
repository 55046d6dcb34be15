// transpose(reshape(view(x))) copies x twice. If the reshape only merges or only splits axes, it can change
// places with a neighbour, and the two views become one.
#include "graph/builder.h"
#include "graph/graph.h"
#include "graph/strided.h"
#include "passes/passes.h"

namespace oarlock {
namespace {

// For each coarse axis, the run of fine axes that makes it. The shapes have as many elements.
std::optional<std::vector<Axes>> runs_of(const Dims& fine, const Dims& coarse) {
  std::vector<Axes> runs;
  int64_t next = 0;
  for (const Dim extent : coarse) {
    Axes& run = runs.emplace_back();
    Dim merged = 1;
    for (; next < std::ssize(fine) && (run.empty() || merged.hint() < extent.hint()); ++next) {
      run.push_back(next);
      merged = merged * fine[next];
    }
    // Comparing the hints first records no guard where the rewrite is given up.
    if (merged.hint() != extent.hint() || merged != extent) return std::nullopt;
  }
  return next == std::ssize(fine) ? std::optional(runs) : std::nullopt;
}

Axes in_order(const std::vector<Axes>& runs, const Axes& order) {
  Axes axes;
  for (const int64_t run : order) axes.insert(axes.end(), runs[run].begin(), runs[run].end());
  return axes;
}

bool copies(const Value& value) {
  return value.node().as<core::Strided>() != nullptr && !only_reshapes(value.node());
}

Value join(const Value& outer) {
  if (!copies(outer)) return outer;
  const Value& middle = outer.node().inputs[0];
  if (middle.node().as<core::Reshape>() == nullptr || !copies(middle.node().inputs[0])) return outer;
  const Value& inner = middle.node().inputs[0];
  const bool merges = middle.rank() < inner.rank();
  const std::optional<Axes> order = transpose_order((merges ? outer : inner).node());
  const auto runs = !order   ? std::nullopt
                    : merges ? runs_of(inner.shape(), middle.shape())
                             : runs_of(middle.shape(), inner.shape());
  if (!runs) return outer;
  if (merges) return reshape(transpose(inner, in_order(*runs, *order)), outer.shape());
  const Axes stored = in_order(*runs, inverse_order(*order));
  Dims shape;
  for (const int64_t axis : stored) shape.push_back(middle.dim(axis));
  const Value turned = transpose(reshape(inner.node().inputs[0], shape), inverse_order(stored));
  return strided(turned, *outer.node().as<core::Strided>(), outer.shape());
}

}  // namespace

Values join_views(const Values& outputs) {
  return rewrite(outputs, [](const Node&, const Value& current) { return join(current); });
}

}  // namespace oarlock
