#include "backends/mixed/mixed.h"

#include "backends/cpu/cpu.h"
#include "backends/device_inputs.h"
#include "base/run_guard.h"
#include "passes/passes.h"

namespace oarlock::mixed {
namespace {

struct CompiledPart {
  std::unique_ptr<Executable> executable;
  bool offloaded;
  std::vector<int> input_slots, output_slots;
  std::vector<int> finished_slots;  // Nothing later reads them.
};

struct MixedExecutable final : Executable {
  std::unique_ptr<Session> start() const override;

  std::vector<CompiledPart> parts;
  std::vector<int> output_slots;
  int slot_count = 0;
};

class MixedSession final : public Session {
 public:
  explicit MixedSession(const MixedExecutable& executable) : executable_(executable) {
    for (const CompiledPart& part : executable.parts) sessions_.push_back(part.executable->start());
  }

  void bind(const Extents& extents, const Workspace& workspace) override {
    for (const auto& session : sessions_) session->bind(extents, workspace);
  }

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) override {
    std::vector<Tensor> slots(inputs.begin(), inputs.end());
    slots.resize(executable_.slot_count);
    const auto read = [&](const std::vector<int>& chosen) {
      std::vector<Tensor> tensors;
      tensors.reserve(chosen.size());
      for (const int slot : chosen) tensors.push_back(slots[slot]);
      return tensors;
    };
    for (size_t i = 0; i < sessions_.size(); ++i) {
      RunGuard::checkpoint();
      const CompiledPart& part = executable_.parts[i];
      std::vector<Tensor> results;
      const std::vector<Tensor> operands = read(part.input_slots);
      if (!part.offloaded) DeviceInputs::fetch(operands);
      sessions_[i]->run(operands, results, workspace);
      for (size_t j = 0; j < results.size(); ++j) slots[part.output_slots[j]] = std::move(results[j]);
      for (const int slot : part.finished_slots) slots[slot] = {};
    }
    outputs = read(executable_.output_slots);
    DeviceInputs::fetch(outputs);
  }

 private:
  const MixedExecutable& executable_;
  std::vector<std::unique_ptr<Session>> sessions_;
};

std::unique_ptr<Session> MixedExecutable::start() const { return std::make_unique<MixedSession>(*this); }

}  // namespace

std::unique_ptr<Executable> compile_natively(const Values& outputs, bool optimize) {
  return cpu::compile(run_passes(outputs, optimize));
}

std::unique_ptr<Executable> compile(const Cut& cut, const PartCompiler& compile_part) {
  auto mixed = std::make_unique<MixedExecutable>();
  mixed->output_slots = cut.output_slots;
  mixed->slot_count = cut.slot_count;
  for (const Part& part : cut.parts) {
    mixed->parts.push_back({compile_part(part), part.offloaded, part.input_slots, part.output_slots});
  }
  std::vector<bool> read_later(cut.slot_count);
  for (const int slot : cut.output_slots) read_later[slot] = true;
  for (auto part = mixed->parts.rbegin(); part != mixed->parts.rend(); ++part) {
    for (const int slot : part->input_slots) {
      if (!read_later[slot]) part->finished_slots.push_back(slot);
      read_later[slot] = true;
    }
  }
  return mixed;
}

}  // namespace oarlock::mixed
