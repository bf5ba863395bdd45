// Runs a kernel's threads on the host, one block at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#define EXPORTED __attribute__((visibility("default")))

struct uint3 {
  unsigned x, y, z;
};

namespace emulator {

constexpr unsigned kMaxThreads = 1024;

struct Indices {
  uint3 threadIdx, blockIdx, blockDim, gridDim;
};
extern EXPORTED Indices indices;

struct Kernel {
  const char* name;
  void (*thread)(const void* arguments);
  size_t argumentBytes;
  unsigned maxThreads;
  char *sharedStart, *sharedEnd;  // The shared memory of all kernels in its file.
};

// Runs a whole launch, in an order of blocks and threads that the seed decides. Returns null, or
// what went wrong. Not reentrant.
const char* runGrid(const Kernel& kernel, uint3 grid, uint3 block, const void* arguments,
                    uint64_t seed);

// Waits for the block's live threads, and returns how many of them passed true.
EXPORTED int barrier(bool vote);

// Waits for the live lanes in `mask`. Returns the value that lane `source` passed or, for kBallot,
// one bit for each lane whose value is not zero.
EXPORTED uint64_t exchange(unsigned mask, uint64_t value, int source);
constexpr int kBallot = -1;
constexpr int kSyncWarp = -2;  // Returns nothing, but orders the lanes' memory accesses.

// What the race detector cannot learn from the compiler's hooks.
namespace races {
EXPORTED void atomic(const void* address, size_t bytes);
EXPORTED void fence();
}  // namespace races

// Abandons the launch.
[[noreturn]] EXPORTED void trap(const char* reason);

}  // namespace emulator
