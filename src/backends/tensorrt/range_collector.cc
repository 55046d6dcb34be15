// CollectShapeRangeInfo. As in Paddle, the usual value in each place is the most frequent.
#include <mutex>

#include "backends/mixed/mixed.h"
#include "backends/tensorrt/range_file.h"
#include "backends/tensorrt/tensorrt.h"
#include "base/fork.h"

namespace oarlock::tensorrt {
namespace {

// How often each value was seen in each place of a list.
class Tally {
 public:
  // A list of another length than the first is passed over.
  void add(const Shape& values) {
    if (counts_.empty()) counts_.resize(values.size());
    for (size_t i = 0; counts_.size() == values.size() && i < values.size(); ++i)
      ++counts_[i][std::clamp<int64_t>(values[i], INT32_MIN, INT32_MAX)];
  }

  Bounds bounds() const {
    Bounds result;
    for (const Counts& counts : counts_) {
      result.least.push_back(counts.begin()->first);
      result.usual.push_back(std::ranges::max_element(counts, {}, &Counts::value_type::second)->first);
      result.greatest.push_back(counts.rbegin()->first);
    }
    return result;
  }

 private:
  using Counts = std::map<int64_t, int64_t>;
  std::vector<Counts> counts_;
};

class RangeCollector final : public Compiler {
 public:
  RangeCollector(std::filesystem::path file, Log log) : file_(std::move(file)), log_(log) {}
  RangeCollector(const RangeCollector&) = delete;
  RangeCollector& operator=(const RangeCollector&) = delete;

  ~RangeCollector() override {
    try {
      NamedRanges ranges;
      for (const auto& [name, seen] : seen_) ranges[name] = {seen.shapes.bounds(), seen.values.bounds()};
      if (!ranges.empty()) write_range_file(file_, ranges);
    } catch (const std::exception& error) {
      log_(format("the shape ranges are lost: {}", error.what()));
    }
  }

  std::unique_ptr<Executable> compile(const LoweredGraph& graph) const override;

  void note(const std::string& name, const Tensor& tensor, bool with_values) const {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    seen_[name].shapes.add(tensor.shape());
    if (with_values) seen_[name].values.add(tensor.to_vector<int64_t>());
  }

 private:
  struct Seen {
    Tally shapes, values;
  };

  std::filesystem::path file_;
  Log log_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Seen> seen_;
};

struct WatchedGraph final : Executable {
  WatchedGraph(const RangeCollector& owner, const LoweredGraph& graph)
      : collector(owner),
        names(graph.input_names),
        gives_sizes(names.size()),
        native(mixed::compile_natively(graph.outputs, graph.optimize)) {
    for (const DimSource& source : graph.symbols.sources()) {
      if (source.kind == DimSource::kElement) gives_sizes[source.input] = true;
    }
  }

  std::unique_ptr<Session> start() const override;

  const RangeCollector& collector;
  std::vector<std::string> names;
  std::vector<bool> gives_sizes;
  std::unique_ptr<Executable> native;
};

class WatchedSession final : public Session {
 public:
  explicit WatchedSession(const WatchedGraph& graph) : graph_(graph), native_(graph.native->start()) {}

  void bind(const Extents& extents, const Workspace& workspace) override {
    native_->bind(extents, workspace);
  }

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) override {
    native_->run(inputs, outputs, workspace);
    for (size_t i = 0; i < inputs.size(); ++i)
      graph_.collector.note(graph_.names[i], inputs[i], graph_.gives_sizes[i]);
  }

 private:
  const WatchedGraph& graph_;
  std::unique_ptr<Session> native_;
};

std::unique_ptr<Session> WatchedGraph::start() const { return std::make_unique<WatchedSession>(*this); }

std::unique_ptr<Executable> RangeCollector::compile(const LoweredGraph& graph) const {
  return std::make_unique<WatchedGraph>(*this, graph);
}

}  // namespace

std::shared_ptr<const Compiler> range_collector(std::filesystem::path file, Log log) {
  return std::make_shared<const RangeCollector>(std::move(file), log);
}

}  // namespace oarlock::tensorrt
