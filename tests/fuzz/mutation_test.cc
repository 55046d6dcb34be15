// What the model fuzzer has found, and a short seeded pass of it that needs no sanitizer.
#include "mutation.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "trial.h"

namespace oarlock::fuzz {
namespace {

std::string running;

// A crash or a hang names its trial, which `fuzz_model FILE` runs again.
std::string run(const std::string& line, double seconds = kShortTimeLimit) {
  constexpr unsigned kHangSeconds = 300;
  running = format("\nthe trial was: {}\n", line);
  for (const int fatal : {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGSEGV}) {
    std::signal(fatal, [](int number) {
      std::ignore = write(STDERR_FILENO, running.data(), running.size());
      std::signal(number, SIG_DFL);
      std::raise(number);
    });
  }
  alarm(kHangSeconds);
  std::string refusal = "threw";
  EXPECT_NO_THROW(refusal = Trial(line).run(seconds)) << line;
  alarm(0);
  return refusal;
}

TEST(Findings, GiveAResultOrTheirError) {
  std::ifstream file(OARLOCK_FINDINGS);
  ASSERT_TRUE(file.is_open());
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    const size_t arrow = line.find(" => ");
    // On a busy machine, a short limit might come before the outcome that is expected.
    const std::string refusal =
        run(line.substr(0, arrow), line.ends_with("time limit") ? kShortTimeLimit : 0);
    if (arrow == std::string::npos) {
      EXPECT_EQ(refusal, "") << line;
    } else {
      EXPECT_THAT(refusal, testing::HasSubstr(line.substr(arrow + 4))) << line;
    }
  }
}

TEST(Mutations, GiveAResultOrAnError) {
  constexpr int kChains = 4;
  constexpr int kEditsInAChain = 3;
  int64_t results = 0;
  int64_t refusals = 0;
  for (const std::string& name : case_names()) {
    // Each case has its own seeds, so that a new case changes few of the others' trials.
    uint64_t seed = std::hash<std::string>()(name);
    for (int chain = 0; chain < kChains; ++chain) {
      std::string line = name;
      for (int edit = 0; edit < kEditsInAChain; ++edit) {
        line = mutate(line, seed++);
        ++(run(line).empty() ? results : refusals);
      }
    }
  }
  // Otherwise the edits are too wild to reach the kernels, or too mild to reach the checks.
  EXPECT_GT(results, refusals / 4);
  EXPECT_GT(refusals, results / 4);
}

}  // namespace
}  // namespace oarlock::fuzz
