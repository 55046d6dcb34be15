// Long work outside the interpreter's lock.
#pragma once

#include "base/run_guard.h"
#include "bindings.h"

namespace oarlock::python {

// Once, on import.
void find_main_thread();

// Releases the GIL while it lives. On the main thread, runs still call Python's signal handlers, and stop if
// one raises.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  InterruptWatch watch_;
  PyThreadState* state_;
};

}  // namespace oarlock::python
