// Runs a grid. Where a block's threads meet at barriers, each has a stack of its own and they take turns.
#include <ucontext.h>

#include <array>
#include <csetjmp>
#include <memory>
#include <vector>

#include "simulator.h"

namespace simulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = 128 << 10;

enum class Stop { kAtShuffle, kAtBarrier, kFinished };

struct Fiber {
  std::jmp_buf place;
  Stop stop = Stop::kFinished;
  unsigned long long offered = 0, received = 0;
  int distance = 0;
  std::vector<char> stack = std::vector<char>(kStackBytes);
};

// The simulator's lock guards these.
std::vector<std::unique_ptr<Fiber>> fibers;
std::jmp_buf scheduler;
Fiber* running = nullptr;
const Kernel* kernel_in_hand = nullptr;
const void* words_in_hand = nullptr;
bool runs_backward = false;

// swapcontext would make a system call at each turn.
void yield(Stop stop) {
  expect(running != nullptr, "only a block with lanes has barriers and shuffles");
  running->stop = stop;
  if (_setjmp(running->place) == 0) _longjmp(scheduler, 1);
}

void serve() {
  while (true) {
    yield(Stop::kFinished);
    kernel_in_hand->function(words_in_hand);
  }
}

void add_fiber() {
  running = fibers.emplace_back(std::make_unique<Fiber>()).get();
  ucontext_t start{};
  getcontext(&start);
  start.uc_stack.ss_sp = running->stack.data();
  start.uc_stack.ss_size = kStackBytes;
  makecontext(&start, serve, 0);
  if (_setjmp(scheduler) == 0) setcontext(&start);
}

[[gnu::noinline]] void resume(unsigned thread) {
  running = fibers[thread].get();
  kernel_in_hand->state->thread = {thread, 0};
  if (_setjmp(scheduler) == 0) _longjmp(running->place, 1);
}

unsigned in_turn(unsigned i, unsigned count) { return runs_backward ? count - 1 - i : i; }

// Up to the warp's next barrier, or its end.
Stop run_warp(unsigned first) {
  while (true) {
    for (unsigned i = 0; i < kWarp; ++i) resume(first + in_turn(i, kWarp));
    const Stop stop = fibers[first]->stop;
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      Fiber& fiber = *fibers[first + lane];
      expect(fiber.stop == stop, "all of a warp's threads reach each shuffle and barrier");
      if (stop == Stop::kAtShuffle) fiber.received = fibers[first + (lane ^ fiber.distance)]->offered;
    }
    if (stop != Stop::kAtShuffle) return stop;
  }
}

void run_block(unsigned warps) {
  for (Stop stop = Stop::kAtBarrier; stop != Stop::kFinished;) {
    stop = run_warp(in_turn(0, warps) * kWarp);
    for (unsigned i = 1; i < warps; ++i)
      expect(run_warp(in_turn(i, warps) * kWarp) == stop, "all of a block's threads reach each barrier");
  }
}

}  // namespace

void run_grid(const Kernel& kernel, const void* words, unsigned blocks, SimulatedIndex block_size) {
  expect(block_size.x == 1 || (block_size.x % kWarp == 0 && block_size.y == 1), "lanes make whole warps");
  kernel_in_hand = &kernel;
  words_in_hand = words;
  runs_backward = !runs_backward;
  SimulatedThread& state = *kernel.state;
  state.block_size = block_size;
  state.barrier = [] { yield(Stop::kAtBarrier); };
  state.shuffle = [](unsigned long long bits, int distance) {
    running->offered = bits;
    running->distance = distance;
    yield(Stop::kAtShuffle);
    return running->received;
  };
  while (fibers.size() < block_size.x) add_fiber();
  running = nullptr;
  for (unsigned block = 0; block < blocks; ++block) {
    state.block = {in_turn(block, blocks), 0};
    if (block_size.x > 1) {
      run_block(block_size.x / kWarp);
      continue;
    }
    for (unsigned line = 0; line < block_size.y; ++line) {
      state.thread = {0, in_turn(line, block_size.y)};
      kernel.function(words);
    }
  }
}

}  // namespace simulator
