// What all models of a process share: the thread that builds engines, and whether the GPU may be called.
#pragma once

#include <functional>

namespace oarlock::gpu {

// Call it once the GPU's libraries are loaded.
void note_gpu_in_use();

// Call it when they have first done some kind of work. They load more of themselves then, and exit would tear
// that down before it destroys an older static predictor. Each call takes a few bytes for good.
void renew_exit_handler();

// False in a child forked since then, where CUDA cannot work, and once the process has begun to exit.
bool may_call_gpu();

// Jobs run one at a time, since a build times kernels on the GPU. Exit waits for the one in progress, so it
// should watch `may_call_gpu`. It must not throw.
void run_in_background(std::function<void()> job);

}  // namespace oarlock::gpu
