// libFuzzer over trials: it edits valid models, compiles them and runs them.
#include "mutation.h"
#include "trial.h"

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const std::string mutated = oarlock::fuzz::mutate({reinterpret_cast<char*>(data), size}, seed);
  if (mutated.size() > room) return size;
  std::ranges::copy(mutated, data);
  return mutated.size();
}

// Splicing bytes would only break the lines.
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* /*first*/, size_t /*first_size*/,
                                            const uint8_t* /*second*/, size_t /*second_size*/,
                                            uint8_t* /*out*/, size_t /*room*/, unsigned /*seed*/) {
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    oarlock::fuzz::Trial({reinterpret_cast<const char*>(data), size}).run();
  } catch (const oarlock::Error&) {  // NOLINT(bugprone-empty-catch)
    // The line is no trial.
  }
  return 0;
}
