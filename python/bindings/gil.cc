#include "gil.h"

#include <chrono>
#include <thread>

#include "base/platform.h"

namespace oarlock::python {
namespace {

uint64_t main_thread = 0;

void call_signal_handlers() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Before 3.14, an interpreter that is exiting ends a daemon thread that asks for the GIL by unwinding its
// stack, which aborts the process at the first destructor. This parks the thread instead, as 3.14 does.
[[gnu::noinline]] void take_gil(PyThreadState* state) {
  struct ParkIfUnwinding {
    bool unwinding = true;
    ~ParkIfUnwinding() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } park;
  PyEval_RestoreThread(state);
  park.unwinding = false;
}

}  // namespace

void find_main_thread() {
  main_thread = nb::cast<uint64_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  on_fork_in_child([] { main_thread = PyThread_get_thread_ident(); });
}

WithoutGil::WithoutGil()
    : watch_(PyThread_get_thread_ident() == main_thread ? call_signal_handlers : nullptr),
      state_(PyEval_SaveThread()) {}

WithoutGil::~WithoutGil() { take_gil(state_); }

}  // namespace oarlock::python
