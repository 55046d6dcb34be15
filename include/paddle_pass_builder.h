// Paddle's lists of optimisation passes. Oarlock has other passes, so the lists start empty and only
// remember.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace oarlock {

struct PassLists {
  std::vector<std::string> added, deleted, analysis;
  bool debug = false;
};

}  // namespace oarlock

namespace paddle {

class PaddlePassBuilder {
 public:
  PaddlePassBuilder() = default;
  explicit PaddlePassBuilder(std::vector<std::string> passes) { SetPasses(std::move(passes)); }

  void SetPasses(std::vector<std::string> passes) { lists_.added = std::move(passes); }
  void ClearPasses() { lists_.added.clear(); }
  void AppendPass(const std::string& name) { lists_.added.push_back(name); }
  void AppendAnalysisPass(const std::string& name) { lists_.analysis.push_back(name); }
  void TurnOnDebug() { lists_.debug = true; }

  // An index past the end appends.
  void InsertPass(size_t index, const std::string& name) {
    const auto place = static_cast<std::ptrdiff_t>(std::min(index, lists_.added.size()));
    lists_.added.insert(lists_.added.begin() + place, name);
  }

  void DeletePass(const std::string& name) {
    lists_.deleted.push_back(name);
    std::vector<std::string>& added = lists_.added;
    added.erase(std::remove(added.begin(), added.end(), lists_.deleted.back()), added.end());
  }

  void DeletePass(size_t index) {
    if (index < lists_.added.size()) DeletePass(lists_.added[index]);
  }

  const std::vector<std::string>& AllPasses() const { return lists_.added; }
  const std::vector<std::string>& GetAllDeletedPasses() const { return lists_.deleted; }
  std::vector<std::string> AnalysisPasses() const { return lists_.analysis; }

  std::string DebugString() const {
    std::string text = "Passes to apply:\n";
    for (const std::string& name : lists_.added) text += "  - " + name + "\n";
    return text;
  }

  oarlock::PassLists& lists() { return lists_; }

 private:
  oarlock::PassLists lists_;
};

using PassStrategy = PaddlePassBuilder;
using CpuPassStrategy = PaddlePassBuilder;
using GpuPassStrategy = PaddlePassBuilder;

}  // namespace paddle
