// Any bytes must give a well-formed program or an Error. The build makes one target for each OARLOCK_READER.
#include <cstdlib>

#include "formats/anakin.h"
#include "formats/byte_source.h"
#include "formats/legacy.h"
#include "formats/pir.h"
#include "formats/reader.h"
#include "formats/single_assignment.h"

namespace oarlock {

Program read_legacy(std::string_view bytes) { return to_single_assignment(read_legacy_draft(bytes)); }
Program read_pir(std::string_view bytes) { return to_single_assignment(read_pir_draft(bytes)); }
Program read_anakin(std::string_view bytes) { return to_single_assignment(read_anakin_draft(bytes)); }

Program read_weights(std::string_view bytes) {
  static const ByteSource file(OARLOCK_FIXTURES "/formats/linear_pir/inference.json");
  static const std::string program = file.read(0, file.size());
  return read_program_from_memory(program, bytes);
}

// Each variable is assigned once, and read only after that and within its block.
class ScopeCheck {
 public:
  explicit ScopeCheck(const Program& program) : states_(program.variables.size(), State::kInScope) {
    const auto forget = [&](const std::vector<VariableId>& ids) {
      for (const VariableId id : ids) states_.at(id) = State::kAwaited;
    };
    for_each_assignment(program.main, forget);
    check(program.main);
  }

 private:
  enum class State { kAwaited, kInScope, kExpired };

  template <class Visit>
  static void for_each_assignment(const Block& block, const Visit& visit) {
    visit(block.arguments);
    for (const Operation& operation : block.operations) {
      for (const Block& inner : operation.blocks) for_each_assignment(inner, visit);
      for (const Slot& slot : operation.outputs) visit(slot.variables);
    }
  }

  void change(const std::vector<VariableId>& ids, State from, State to) {
    for (const VariableId id : ids) {
      if (id == kUnassigned) continue;
      if (states_.at(id) != from) std::abort();
      states_[id] = to;
    }
  }

  void check(const Block& block) {
    using enum State;
    change(block.arguments, kAwaited, kInScope);
    for (const Operation& operation : block.operations) {
      for (const Slot& slot : operation.inputs) change(slot.variables, kInScope, kInScope);
      for (const Block& inner : operation.blocks) check(inner);
      for (const Slot& slot : operation.outputs) change(slot.variables, kAwaited, kInScope);
    }
    change(block.yields, kInScope, kInScope);
    change(block.arguments, kInScope, kExpired);
    for (const Operation& operation : block.operations) {
      for (const Slot& slot : operation.outputs) change(slot.variables, kInScope, kExpired);
    }
  }

  std::vector<State> states_;
};

}  // namespace oarlock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const oarlock::Program program = oarlock::OARLOCK_READER({reinterpret_cast<const char*>(data), size});
    const oarlock::ScopeCheck check(program);
    for (const oarlock::Variable& variable : program.variables) {
      if (variable.weight) variable.weight->detach();
    }
  } catch (const oarlock::Error&) {
    // A refusal is a right answer.
  }
  return 0;
}
