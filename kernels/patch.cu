// Writes words into the tables. They travel as the launch's arguments, which the driver copies at
// once, so they stay right however far the host runs ahead, and a graph captures them.
#include "platform.cuh"

constexpr int kPatches = 255;

// Written by Patches.java.
struct PatchArgs {
  int64_t count;
  struct {
    uint64_t* address;
    uint64_t word;
  } patches[kPatches];
};

DESCENT_KERNEL(patch, kPatches, PatchArgs) {
  if (threadIdx.x < args.count) *args.patches[threadIdx.x].address = args.patches[threadIdx.x].word;
}
