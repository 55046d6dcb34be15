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
  const bool is_long = std::getenv("OARLOCK_MANY_MUTATIONS") != nullptr;
  const int chains = is_long ? 40 : 4;
  const int edits_in_a_chain = is_long ? 6 : 3;
  int64_t results = 0;
  int64_t refusals = 0;
  for (const std::string& name : case_names()) {
    // Each case has its own seeds, so that a new case changes few of the others' trials.
    uint64_t seed = std::hash<std::string>()(name);
    for (int chain = 0; chain < chains; ++chain) {
      std::string line = name;
      for (int edit = 0; edit < edits_in_a_chain; ++edit) {
        // An edit that is refused would hide every later one.
        const std::string edited = mutate(line, seed++);
        const bool runs = run(edited).empty();
        ++(runs ? results : refusals);
        if (runs || edit % 3 == 0) line = edited;
      }
    }
  }
  // Otherwise the edits are too wild to reach the kernels, or too mild to reach the checks.
  EXPECT_GT(results, refusals / 4);
  EXPECT_GT(refusals, results / 4);
}

// Such a tensor takes no memory, so no limit keeps a loop from walking its other axes.
TEST(Mutations, ThatEmptyOneAxisAndEnlargeAnotherGiveAResultOrAnError) {
  for (const std::string& name : case_names()) {
    Trial trial(name);
    const std::vector<VariableId> sources = trial.sources();
    if (sources.empty()) continue;
    const Shape shape = trial.tensor_of(sources[0]).shape();
    for (size_t pair = 0; pair < shape.size() * shape.size(); ++pair) {
      Shape edited = shape;
      edited[pair / shape.size()] = int64_t{1} << 36;
      edited[pair % shape.size()] = 0;
      std::string line = format("{}; shape {}", name, trial.program().variables[sources[0]].name);
      for (const int64_t extent : edited) line += " " + to_text(extent);
      run(line);
    }
  }
}

}  // namespace
}  // namespace oarlock::fuzz
