#include "backends/tensorrt/source_ranges.h"

#include <bit>

#include "graph/dim_expression.h"

namespace oarlock::tensorrt {
namespace {

// TensorRT's extents have 32 bits, and this leaves room to round up.
constexpr int64_t kMaxValue = 1 << 30;

// Guards ask for such things as a multiple of 32 or a least size, so an allowed value is seldom far off.
constexpr int64_t kMaxSteps = 1024;

int64_t power_of_two_above(int64_t value) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(value)); }

const Bounds* given_bounds(const LoweredGraph& graph, const Options& options, const DimSource& source) {
  const std::string& name = graph.input_names[source.input];
  const auto given = options.ranges.find(name);
  if (given == options.ranges.end() || source.kind == DimSource::kElementBits) return nullptr;
  if (source.kind == DimSource::kElement)
    return source.index < std::ssize(given->second.values.least) ? &given->second.values : nullptr;
  const int64_t rank = std::ranges::count_if(graph.symbols.sources(), [&](const DimSource& each) {
    return each.kind == DimSource::kExtent && each.input == source.input;
  });
  if (rank == std::ssize(given->second.shape.least)) return &given->second.shape;
  if (source.index == 0)
    options.log(format("\"{}\" has {} axes, so its range from {} is not used", name, rank,
                       given->second.shape.least));
  return nullptr;
}

}  // namespace

SourceRanges::SourceRanges(const LoweredGraph& graph, const Options& options)
    : symbols_(graph.symbols), dims_(source_dims(graph.symbols)), max_batch_size_(options.max_batch_size) {
  for (const DimSource& source : symbols_.sources()) {
    Source& added = sources_.emplace_back();
    added.is_batch = source.kind == DimSource::kExtent && source.index == 0;
    if (const Bounds* given = given_bounds(graph, options, source)) {
      added.range = {given->least[source.index], given->usual[source.index], given->greatest[source.index]};
      added.is_fixed = !options.widens_given_ranges;
    }
  }
  // Inputs that must agree in an extent need only one range between them.
  for (size_t i = 0; i < sources_.size(); ++i) {
    for (size_t twin = 0; !sources_[i].range && twin < sources_.size(); ++twin) {
      if (sources_[twin].range && same(dims_[twin], dims_[i])) sources_[i] = sources_[twin];
    }
  }
}

bool SourceRanges::is_complete() const {
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (!sources_[i].range && !dims_[i].constant()) return false;
  }
  return true;
}

// A number is taken as constant until it changes. Its range then ends at powers of two, so that few engines
// are built and other processes find them in the cache.
bool SourceRanges::admit(const Extents& run) {
  std::vector<Source> widened = sources_;
  for (size_t i = 0; i < sources_.size(); ++i) {
    const int64_t value = run(dims_[i]);
    std::optional<Interval>& range = widened[i].range;
    if (range && value >= range->least && value <= range->greatest) continue;
    if (dims_[i].constant()) continue;
    if (widened[i].is_fixed || value < -kMaxValue || value > kMaxValue) return false;
    if (!range) {
      const bool batched = widened[i].is_batch && value >= 1 && value <= max_batch_size_;
      range = batched ? Interval{1, max_batch_size_, max_batch_size_} : Interval{value, value, value};
      continue;
    }
    const int64_t least = std::min(value, range->least);
    range->least = least >= 0 ? std::min<int64_t>(least, 1) : -power_of_two_above(-least);
    range->greatest = power_of_two_above(std::max<int64_t>({value, range->greatest, 1}));
    range->usual = std::max(range->least, range->greatest / 2);
  }
  sources_ = std::move(widened);
  return true;
}

// TensorRT checks the network's shapes at each corner of a range, so each must be one that the guards allow.
Extents SourceRanges::nearest_allowed(int64_t Interval::*corner, const Extents& run) const {
  Shape allowed = run(dims_);
  Shape wanted = allowed;
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i].range && !dims_[i].constant()) wanted[i] = (*sources_[i].range).*corner;
  }
  Extents extents;
  if (symbols_.evaluate(wanted, extents)) return extents;
  for (size_t i = 0; i < sources_.size(); ++i) {
    const int64_t distance = std::abs(allowed[i] - wanted[i]);
    for (int64_t step = 0; step < std::min(distance, kMaxSteps); ++step) {
      Shape tried = allowed;
      for (size_t twin = 0; twin < sources_.size(); ++twin) {
        if (same(dims_[twin], dims_[i])) tried[twin] = wanted[i] + (allowed[i] > wanted[i] ? step : -step);
      }
      if (!symbols_.evaluate(tried, extents)) continue;
      allowed = tried;
      break;
    }
  }
  symbols_.evaluate(allowed, extents);
  return extents;
}

Bounds SourceRanges::bounds_of(const Dims& dims, const Extents& run) const {
  Bounds bounds{nearest_allowed(&Interval::least, run)(dims), nearest_allowed(&Interval::usual, run)(dims),
                nearest_allowed(&Interval::greatest, run)(dims)};
  // An extent may fall as the inputs grow.
  for (size_t i = 0; i < dims.size(); ++i) {
    if (bounds.least[i] > bounds.greatest[i]) std::swap(bounds.least[i], bounds.greatest[i]);
    bounds.least[i] = std::min(bounds.least[i], bounds.usual[i]);
    bounds.greatest[i] = std::max(bounds.greatest[i], bounds.usual[i]);
  }
  return bounds;
}

}  // namespace oarlock::tensorrt
