// The race detector. It sees each access to global and shared memory, and fails the launch when two
// threads' accesses conflict and nothing orders them.
#pragma once

#include <cstdint>

namespace emulator::races {

enum Use { kRead, kWrite, kAtomic };

// Its size is a power of two, up to 16, and its address is a multiple of that.
struct MemoryAccess {
  unsigned thread;
  uint64_t address;
  unsigned bytes;
  Use use;
  bool isVolatile, isShared;
};

void beginLaunch();
void beginBlock(uint64_t index);
void passBarrier(unsigned warp);
void fence(unsigned thread);
void check(const MemoryAccess& access);

}  // namespace emulator::races
