// Threads run one after another on one stack. Only a thread that has to wait keeps its stack and
// becomes a fiber, so a block without barriers or shuffles is a plain loop.
#include "threads.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kLanes = 32;
// Not a power of two, or the tops of all stacks would share a few cache sets.
constexpr size_t kStackBytes = 64 * 1024 + 576;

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
  unsigned live, waiting;
};

alignas(64) char stacks[kMaxThreads][kStackBytes];
char* freeStacks[kMaxThreads];
unsigned freeCount, usedStacks;

Thread threads[kMaxThreads];
Warp warps[kMaxThreads / kLanes];
unsigned ready[kMaxThreads], readyHead, readyTail;
unsigned atBarrier[kMaxThreads], barrierCount, barrierVotes;
unsigned count, started, live, current;

Registers host;
void (*body)(const void*);
const void* bodyArguments;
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

inline void select(unsigned thread) {
  current = thread;
  threadIdx = threads[thread].index;
}

inline void wake(unsigned thread, uint64_t received) {
  threads[thread].received = received;
  ready[readyTail++ % kMaxThreads] = thread;
}

void startThreads();
char* newStack;

// Gives the processor to a woken thread, else to a new one, else back to the host.
inline void yield(Registers* from) {
  Registers next = host;
  if (readyHead != readyTail) {
    select(ready[readyHead++ % kMaxThreads]);
    if (from == &threads[current].saved) return;
    next = threads[current].saved;
  } else if (started < count) {
    newStack = freeCount > 0 ? freeStacks[--freeCount] : stacks[usedStacks++];
    next = {reinterpret_cast<void*>(startThreads), newStack + kStackBytes - 8, nullptr};
  }
  jump(from, &next);
}

void releaseBarrier() {
  if (barrierCount == 0 || barrierCount < live) return;
  for (unsigned i = 0; i < barrierCount; i++) wake(atBarrier[i], barrierVotes);
  barrierCount = barrierVotes = 0;
}

inline void releaseLanes(unsigned warpIndex, unsigned mask) {
  Warp& warp = warps[warpIndex];
  const unsigned group = mask & warp.live;
  if (group & ~warp.waiting) return;
  const Thread* lanes = threads + warpIndex * kLanes;
  unsigned ballot = 0;
  for (unsigned rest = group; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    if (lanes[lane].mask != mask) return;
    ballot |= unsigned{lanes[lane].sent != 0} << lane;
  }
  warp.waiting &= ~group;
  for (unsigned rest = group; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    const int source = lanes[lane].source;
    // The value of a lane that takes no part is undefined on a GPU, and NaN here.
    wake(warpIndex * kLanes + lane, source == kBallot     ? ballot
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
  while (started < count && readyHead == readyTail) {
    select(started++);
    body(bodyArguments);
    retire(current);
  }
  freeStacks[freeCount++] = stack;
  Registers discarded;
  yield(&discarded);
}

void runBlock() {
  live = count;
  started = readyHead = readyTail = barrierCount = barrierVotes = freeCount = usedStacks = 0;
  for (unsigned first = 0; first < count; first += kLanes) {
    warps[first / kLanes] = {count - first >= kLanes ? ~0u : (1u << (count - first)) - 1, 0};
  }
  yield(&host);
  if (!fault && live > 0) fault = "deadlock: threads wait at different barriers or shuffles";
}

}  // namespace

const char* runGrid(const Kernel& kernel, uint3 grid, uint3 block, const void* arguments) {
  gridDim = grid;
  blockDim = block;
  body = kernel.thread;
  bodyArguments = arguments;
  fault = nullptr;
  count = 0;
  for (unsigned z = 0; z < block.z; z++) {
    for (unsigned y = 0; y < block.y; y++) {
      for (unsigned x = 0; x < block.x; x++) threads[count++].index = {x, y, z};
    }
  }
  // Last block first, which exposes a kernel that counts on their order.
  for (uint64_t i = uint64_t{grid.x} * grid.y * grid.z; i-- > 0 && !fault;) {
    blockIdx = {unsigned(i % grid.x), unsigned(i / grid.x % grid.y), unsigned(i / grid.x / grid.y)};
    runBlock();
  }
  return fault;
}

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
