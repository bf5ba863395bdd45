// Threads run one after another on one stack. Only a thread that has to wait keeps its stack and
// becomes a fiber, so a block without barriers or shuffles is a plain loop.
#include "threads.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "races.h"

namespace emulator {

Indices indices;
PrivateMemory privateMemory;

namespace {

constexpr unsigned kLanes = 32;
constexpr size_t kStackBytes = PrivateMemory::kStackBytes;

struct Registers {
  void *instruction, *stack, *frame;
};

struct Thread {
  Registers saved;
  uint3 index;
  unsigned mask;
  int source;
  uint64_t sent, received;
};

struct Warp {
  unsigned live, waiting, barriers;
};

char* freeStacks[kMaxThreads];
unsigned freeCount, usedStacks;

Thread threads[kMaxThreads];
Warp warps[kMaxThreads / kLanes];
unsigned unstarted[kMaxThreads], unstartedCount;
unsigned ready[kMaxThreads], readyCount;
unsigned atBarrier[kMaxThreads], barrierCount, barrierVotes, barriers;
unsigned count, live, current;
uint64_t randomState;

Registers host;
void (*body)(const void*);

const char* fault;

// Every other register is declared clobbered, so the compiler saves just those in use.
inline void jump(Registers* from, const Registers* to) {
  asm volatile(
      "lea 1f(%%rip), %%rax; mov %%rax, (%0); mov %%rsp, 8(%0); mov %%rbp, 16(%0);"
      "mov 8(%1), %%rsp; mov 16(%1), %%rbp; jmp *(%1); 1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0",
        "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
        "xmm12", "xmm13", "xmm14", "xmm15", "memory", "cc");
}

// The high bits of Knuth's linear congruential generator.
inline unsigned randomBelow(unsigned limit) {
  randomState = randomState * 6364136223846793005 + 1442695040888963407;
  return (randomState >> 32) * limit >> 32;
}

// Removes a random thread from a list, and makes it the running one.
inline void selectFrom(unsigned* list, unsigned& size) {
  const unsigned place = randomBelow(size);
  current = std::exchange(list[place], list[--size]);
  indices.threadIdx = threads[current].index;
  races::resume();
}

inline void wake(unsigned thread, uint64_t received) {
  threads[thread].received = received;
  ready[readyCount++] = thread;
}

void startThreads();
char* newStack;

// Gives the processor to a woken thread, else to a new one, else back to the host.
inline void yield(Registers* from) {
  Registers next = host;
  if (readyCount > 0) {
    selectFrom(ready, readyCount);
    if (from == &threads[current].saved) return;
    next = threads[current].saved;
  } else if (unstartedCount > 0) {
    newStack = freeCount > 0 ? freeStacks[--freeCount] : privateMemory.stacks[usedStacks++];
    next = {reinterpret_cast<void*>(startThreads), newStack + kStackBytes - 8, nullptr};
  }
  jump(from, &next);
}

void releaseBarrier() {
  if (barrierCount == 0 || barrierCount < live) return;
  for (unsigned i = 0; i < barrierCount; i++) wake(atBarrier[i], barrierVotes);
  barrierCount = barrierVotes = 0;
  barriers++;
}

inline void releaseLanes(unsigned warpIndex, unsigned mask) {
  Warp& warp = warps[warpIndex];
  const unsigned group = mask & warp.live;
  if (group & ~warp.waiting) return;
  const Thread* lanes = threads + warpIndex * kLanes;
  unsigned ballot = 0;
  bool isBarrier = group == warp.live;
  for (unsigned rest = group; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    if (lanes[lane].mask != mask) return;
    isBarrier &= lanes[lane].source == kSyncWarp;
    ballot |= unsigned{lanes[lane].sent != 0} << lane;
  }
  warp.waiting &= ~group;
  warp.barriers += isBarrier;
  for (unsigned rest = group; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    const int source = lanes[lane].source;
    // The value of a lane that takes no part is undefined on a GPU, and NaN here.
    wake(warpIndex * kLanes + lane, source < 0            ? ballot
                                    : group >> source & 1 ? lanes[source].sent
                                                          : ~uint64_t{0});
  }
}

// A thread that has returned holds up nobody.
inline void retire(unsigned thread) {
  const unsigned warpIndex = thread / kLanes;
  Warp& warp = warps[warpIndex];
  warp.live &= ~(1u << thread % kLanes);
  live--;
  for (unsigned rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting) {
    releaseLanes(warpIndex, threads[warpIndex * kLanes + __builtin_ctz(rest)].mask);
  }
  releaseBarrier();
}

void startThreads() {
  char* stack = newStack;
  while (unstartedCount > 0 && readyCount == 0) {
    selectFrom(unstarted, unstartedCount);
    body(privateMemory.arguments);
    retire(current);
  }
  freeStacks[freeCount++] = stack;
  Registers discarded;
  yield(&discarded);
}

void runBlock() {
  live = unstartedCount = count;
  std::iota(unstarted, unstarted + count, 0);
  readyCount = barriers = barrierCount = barrierVotes = freeCount = usedStacks = 0;
  for (unsigned first = 0; first < count; first += kLanes) {
    warps[first / kLanes] = {count - first >= kLanes ? ~0u : (1u << (count - first)) - 1, 0, 0};
  }
  yield(&host);
  if (!fault && live > 0) fault = "deadlock: threads wait at different barriers or shuffles";
}

}  // namespace

const char* runGrid(const Kernel& kernel, uint3 grid, uint3 block, const void* arguments,
                    uint64_t seed) {
  indices.gridDim = grid;
  indices.blockDim = block;
  body = kernel.thread;
  memcpy(privateMemory.arguments, arguments, kernel.argumentBytes);
  randomState = seed;
  races::beginLaunch(kernel);
  fault = nullptr;
  count = 0;
  for (unsigned z = 0; z < block.z; z++) {
    for (unsigned y = 0; y < block.y; y++) {
      for (unsigned x = 0; x < block.x; x++) threads[count++].index = {x, y, z};
    }
  }
  // A stride with no factor in common with the number of blocks visits each of them once.
  const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
  uint64_t stride = randomBelow(~0u), i = randomBelow(~0u);
  while (std::gcd(stride, blocks) != 1) stride++;
  for (uint64_t done = 0; done < blocks && !fault; done++) {
    i = (i + stride) % blocks;
    indices.blockIdx = {unsigned(i % grid.x), unsigned(i / grid.x % grid.y),
                        unsigned(i / grid.x / grid.y)};
    memset(kernel.sharedStart, 0xff, kernel.sharedEnd - kernel.sharedStart);  // NaN in every type.
    races::beginBlock(i);
    runBlock();
  }
  return fault;
}

Position position() { return {current, barriers, warps[current / kLanes].barriers}; }

int barrier(bool vote) {
  Thread& self = threads[current];
  atBarrier[barrierCount++] = current;
  barrierVotes += vote;
  releaseBarrier();
  yield(&self.saved);
  return self.received;
}

uint64_t exchange(unsigned mask, uint64_t value, int source) {
  Thread& self = threads[current];
  const unsigned lane = 1u << current % kLanes;
  if (!(mask & lane)) trap("a shuffle's mask leaves out the calling lane");
  self.mask = mask;
  self.sent = value;
  self.source = source;
  warps[current / kLanes].waiting |= lane;
  releaseLanes(current / kLanes, mask);
  yield(&self.saved);
  return self.received;
}

void trap(const char* reason) {
  fault = reason;
  Registers discarded;
  jump(&discarded, &host);
  __builtin_unreachable();
}

}  // namespace emulator

// Kernels are compiled with -fsanitize=alignment, which calls this.
extern "C" EXPORTED void __ubsan_handle_type_mismatch_v1(void*, void*) {
  emulator::trap("misaligned address");
}
