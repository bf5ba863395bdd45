// The race detector. It sees each memory access of the kernels that are compiled with
// -fsanitize=thread, and fails the launch when two threads' accesses conflict and nothing orders
// them.
#pragma once

#include "threads.h"

namespace emulator {

// The running thread, and how many barriers its block and its warp have passed.
struct Position {
  unsigned thread, barriers, warpBarriers;
};
Position position();

// All that belongs to one thread, or that no thread may write.
struct PrivateMemory {
  // Not a power of two, or the tops of all stacks would share a few cache sets.
  static constexpr size_t kStackBytes = 64 * 1024 + 576;

  alignas(64) char arguments[4096];
  alignas(64) char stacks[kMaxThreads][kStackBytes];
};
extern PrivateMemory privateMemory;

inline bool isPrivate(const void* address) {
  return uintptr_t(address) - uintptr_t(&privateMemory) < sizeof privateMemory ||
         uintptr_t(address) - uintptr_t(&indices) < sizeof indices;
}

}  // namespace emulator

namespace emulator::races {

void beginLaunch(const Kernel& kernel);
void beginBlock(uint64_t index);
// Another thread runs now, or the same one has passed a barrier.
void resume();

}  // namespace emulator::races
