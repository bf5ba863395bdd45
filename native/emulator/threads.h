// Runs a kernel's threads on the host, one block at a time.
#pragma once

#include "kernel.h"

namespace emulator {

struct Extent {
  unsigned x, y, z;

  uint64_t count() const { return uint64_t{x} * y * z; }
};

// Runs a whole launch, in an order of blocks, warps and lanes that the seed decides. Throws at the
// first fault. Not reentrant.
void runGrid(const Kernel& kernel, Extent grid, Extent block, const void* arguments, uint64_t seed);

// Abandons the launch.
[[noreturn]] void trap(const std::string& reason);

// A thread of the running block, and how many barriers its block and its warp have passed.
struct Position {
  unsigned thread, barriers, warpBarriers;
};
Position position(unsigned thread);

// The running block's memory, apart from global memory.
struct BlockMemory {
  alignas(256) char arguments[kMaxArgumentBytes];
  alignas(256) char shared[kMaxSharedBytes];
  alignas(256) char local[kMaxThreads][kMaxLocalBytes];
};
extern BlockMemory blockMemory;

// Runs a load, store or atomic in some lanes of a warp. `order` picks the order of the lanes.
void access(const Kernel& kernel, const Instruction& instruction, Row* registers, unsigned warp,
            Mask lanes, unsigned order);

}  // namespace emulator
