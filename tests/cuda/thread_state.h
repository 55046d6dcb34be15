// What the simulator and a compiled kernel share.
#pragma once

struct SimulatedIndex {
  unsigned x, y;
};

struct SimulatedThread {
  SimulatedIndex thread, block, block_size;
  void (*barrier)();
  unsigned long long (*shuffle)(unsigned long long bits, int distance);
};
