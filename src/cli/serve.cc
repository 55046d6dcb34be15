// `oarlock serve`: hands over to `python -m oarlock.serve`.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/platform.h"
#include "cli/commands.h"

namespace oarlock {
namespace {

// `-m` would take a folder named oarlock in the working directory for the package.
constexpr const char* kLauncher = R"(import importlib.util, runpy, sys
sys.path = [folder for folder in sys.path if folder]
if importlib.util.find_spec("oarlock") is None:
    sys.exit(f"oarlock: serving needs the Python package, which {sys.executable} lacks; "
             "run pip install 'oarlock[serve]', or set OARLOCK_PYTHON to an interpreter that has it")
runpy.run_module("oarlock.serve", run_name="__main__", alter_sys=True)
)";

using Words = std::vector<std::string>;

// The ways to start the server, best first.
std::vector<Words> launchers() {
  const auto python = [](const std::string& interpreter) { return Words{interpreter, "-c", kLauncher}; };
  const char* chosen = std::getenv("OARLOCK_PYTHON");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != '\0') return {python(chosen)};
  // pip writes oarlock-serve beside this program, with the interpreter that it installs for.
  return {{std::filesystem::path(executable_path()).replace_filename("oarlock-serve")}, python("python3")};
}

}  // namespace

void serve_command(const Words& arguments) {
  const std::vector<Words> candidates = launchers();
  for (const Words& launcher : candidates) {
    std::vector<const char*> words;
    for (const std::string& word : launcher) words.push_back(word.c_str());
    for (const std::string& word : arguments) words.push_back(word.c_str());
    words.push_back(nullptr);
    execvp(words[0], const_cast<char**>(words.data()));
  }
  fail("serving needs Python, and {} cannot be run; install Python, then run pip install 'oarlock[serve]'",
       candidates.back()[0]);
}

}  // namespace oarlock
