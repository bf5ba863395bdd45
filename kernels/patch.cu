// Writes words into the tables. They travel as the launch's arguments, which the driver copies at
// once, so they stay right however far the host runs ahead, and a graph captures them.
#include "platform.cuh"

constexpr int kPatches = 255;

// Written by Patches.java.
struct PatchArgs {
  int64_t count;
  uint64_t* addresses[kPatches];
  uint64_t words[kPatches];
};

DESCENT_KERNEL(patch, kPatches, PatchArgs) {
  if (threadIdx.x < args.count) *args.addresses[threadIdx.x] = args.words[threadIdx.x];
}
