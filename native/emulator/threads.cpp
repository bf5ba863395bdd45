// The interpreter. A warp runs until all its lanes wait or have exited. Where its lanes have taken
// different branches, those furthest back in the code run first, so that they meet again.
#include "threads.h"

#include <immintrin.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "emulator.h"
#include "races.h"

namespace emulator {

BlockMemory blockMemory;

namespace {

using Kind = Instruction::Kind;

struct Warp {
  Row* registers;
  Mask live, atBarrier, atExchange;  // An exchange is a shuffle, a vote or a warp's barrier.
  unsigned barriers;
  uint32_t next[kLanes];  // Each lane's next instruction.

  Mask runnable() const { return live & ~atBarrier & ~atExchange; }
  uint32_t& at(uint32_t row, unsigned lane) { return registers[row].lanes[lane]; }
};

const Kernel* kernel;
std::vector<Row> registerFile;
std::vector<Warp> warps;
unsigned barriers;
uint64_t randomState;

// The high bits of Knuth's linear congruential generator.
unsigned randomBelow(unsigned limit) {
  randomState = randomState * 6364136223846793005 + 1442695040888963407;
  return (randomState >> 32) * limit >> 32;
}

Mask lanesWhere(const Row& predicate) {
  Mask mask = 0;
  for (unsigned first = 0; first < kLanes; first += 8) {
    const __m256i eight =
        _mm256_load_si256(reinterpret_cast<const __m256i*>(predicate.lanes + first));
    mask |= Mask(_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_slli_epi32(eight, 31)))) << first;
  }
  return mask;
}

void computeInSomeLanes(const Instruction& instruction, Row* registers, Mask lanes) {
  Row all[2];
  instruction.compute(all, registers, instruction.operands);
  for (unsigned half = 0; half < instruction.resultRows; half++) {
    uint32_t* result = registers[instruction.result + half].lanes;
    for (unsigned lane = 0; lane < kLanes; lane++) {
      const uint32_t taken = -(lanes >> lane & 1);
      result[lane] = (all[half].lanes[lane] & taken) | (result[lane] & ~taken);
    }
  }
}

void moveTo(Warp& warp, Mask lanes, uint32_t next) {
  for (unsigned lane = 0; lane < kLanes; lane++) {
    warp.next[lane] = lanes >> lane & 1 ? next : warp.next[lane];
  }
}

const Instruction& waitingAt(const Warp& warp, unsigned lane) {
  return kernel->code[warp.next[lane] - 1];
}

// Completes the exchange that one lane waits at, if all live lanes of its mask wait with that mask.
void tryExchange(Warp& warp, unsigned first) {
  const auto maskOf = [&](unsigned lane) {
    return warp.at(waitingAt(warp, lane).operands[0], lane);
  };
  const Mask mask = maskOf(first), group = mask & warp.live;
  const Kind kind = waitingAt(warp, first).kind;
  if (!(mask >> first & 1)) trap("a shuffle's mask leaves out the calling lane");
  if (group & ~warp.atExchange) return;
  bool matches = true;
  uint32_t sent[kLanes];
  Mask ballot = 0;
  eachLane(group, [&](unsigned lane) {
    matches &= maskOf(lane) == mask && waitingAt(warp, lane).kind == kind;
    sent[lane] = warp.at(waitingAt(warp, lane).operands[1], lane);
    ballot |= (sent[lane] & 1) << lane;
  });
  if (!matches) return;
  warp.atExchange &= ~group;
  if (kind == Kind::kWarpBarrier) {
    warp.barriers += group == warp.live;
    return races::passBarrier(&warp - warps.data());
  }
  eachLane(group, [&](unsigned lane) {
    const Instruction& instruction = waitingAt(warp, lane);
    const unsigned source = warp.at(instruction.operands[2], lane);
    // The value of a lane that takes no part is undefined on a GPU, and NaN here.
    warp.at(instruction.result, lane) = kind == Kind::kBallot ? ballot
                                        : group >> source & 1 ? sent[source]
                                                              : ~0u;
  });
}

// Runs an instruction after which the lanes may no longer be together.
void divert(Warp& warp, const Instruction& instruction, Mask lanes) {
  switch (instruction.kind) {
    case Kind::kBranch:
      return moveTo(warp, lanes, instruction.target);
    case Kind::kBarrier:
      warp.atBarrier |= lanes;
      return;
    case Kind::kTrap:
      trap("trap");
    case Kind::kExit:  // A thread that has returned holds up nobody.
      warp.live &= ~lanes;
      break;
    default:
      warp.atExchange |= lanes;
  }
  for (Mask rest = warp.atExchange; rest; rest &= (rest - 1) & warp.atExchange) {
    tryExchange(warp, __builtin_ctz(rest));
  }
}

// Runs some lanes from one instruction on, until they part, wait or reach `others`.
void runTogether(Warp& warp, Mask lanes, uint32_t next, uint32_t others) {
  const Instruction* const code = kernel->code.data();
  uint8_t* const marks = kernel->marks;
  Row* const registers = warp.registers;
  const unsigned index = &warp - warps.data();
  while (next < others) {
    const Instruction& instruction = code[next++];
    Mask active = lanes;
    if (instruction.guard != kZero) {
      active &= lanesWhere(registers[instruction.guard]) ^ -Mask{instruction.skipsIf};
    }
    // A branch has run even if no lane takes it.
    if (!marks[instruction.mark] && (active || instruction.kind == Kind::kBranch)) {
      marks[instruction.mark] = 1;
    }
    if (!active) continue;
    if (instruction.kind == Kind::kCompute && active == warp.live) {
      instruction.compute(registers + instruction.result, registers, instruction.operands);
    } else if (instruction.kind == Kind::kCompute) {
      computeInSomeLanes(instruction, registers, active);
    } else if (instruction.kind <= Kind::kAtomic) {
      access(*kernel, instruction, registers, index, active, randomBelow(kLanes * kLanes));
    } else if (instruction.kind == Kind::kFence) {
      eachLane(active, [&](unsigned lane) { races::fence(index * kLanes + lane); });
    } else if (instruction.kind == Kind::kBranch && active == lanes) {
      next = instruction.target;
    } else {
      moveTo(warp, lanes, next);
      return divert(warp, instruction, active);
    }
  }
  moveTo(warp, lanes, next);
}

void runWarp(Warp& warp) {
  while (const Mask runnable = warp.runnable()) {
    uint32_t first = ~0u, second = ~0u;
    Mask lanes = 0;
    for (unsigned lane = 0; lane < kLanes; lane++) {
      first = std::min(first, warp.next[lane] | ((runnable >> lane & 1) - 1));
    }
    for (unsigned lane = 0; lane < kLanes; lane++) lanes |= Mask{warp.next[lane] == first} << lane;
    eachLane(runnable & ~lanes, [&](unsigned lane) { second = std::min(second, warp.next[lane]); });
    runTogether(warp, lanes & runnable, first, second);
  }
}

// Every live thread is at a barrier. Lets them go on, each with the count of their votes.
void releaseBarrier() {
  unsigned votes = 0;
  for (Warp& warp : warps) {
    eachLane(warp.live,
             [&](unsigned lane) { votes += warp.at(waitingAt(warp, lane).operands[0], lane); });
  }
  barriers++;
  for (Warp& warp : warps) {
    eachLane(warp.live,
             [&](unsigned lane) { warp.at(waitingAt(warp, lane).result, lane) = votes; });
    warp.atBarrier = 0;
    races::passBarrier(&warp - warps.data());
  }
}

void fill(Warp& warp, uint32_t row, uint32_t value) {
  std::fill_n(warp.registers[row].lanes, kLanes, value);
}

void fill(Warp& warp, uint32_t row, Extent value) {
  fill(warp, row, value.x), fill(warp, row + 1, value.y), fill(warp, row + 2, value.z);
}

Extent coordinates(uint64_t index, Extent size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y),
          unsigned(index / size.x / size.y)};
}

void runBlock(Extent index, unsigned threads) {
  barriers = 0;
  memset(blockMemory.shared, 0xff, kernel->sharedBytes);  // NaN in every type.
  for (Warp& warp : warps) {
    warp = {warp.registers, threads >= kLanes ? ~0u : (1u << threads) - 1};
    threads -= kLanes;
    fill(warp, kBlockIndex, index);
  }
  while (std::ranges::any_of(warps, &Warp::live)) {
    unsigned order[kMaxThreads / kLanes];
    std::iota(order, order + warps.size(), 0);
    for (unsigned left = warps.size(); left > 0; left--) {
      runWarp(warps[std::exchange(order[randomBelow(left)], order[left - 1])]);
    }
    if (std::ranges::any_of(warps, &Warp::atExchange)) {
      trap("deadlock: threads wait at different barriers or shuffles");
    }
    releaseBarrier();
  }
}

// Fills the rows that hold for a whole launch.
void prepareWarps(Extent grid, Extent block) {
  warps.resize((block.count() + kLanes - 1) / kLanes);
  registerFile.resize(std::max(registerFile.size(), warps.size() * kernel->rows));
  for (unsigned index = 0; index < warps.size(); index++) {
    Warp& warp = warps[index];
    warp.registers = &registerFile[index * kernel->rows];
    for (const auto& [row, value] : kernel->literals) fill(warp, row, value);
    fill(warp, kBlockSize, block);
    fill(warp, kGridSize, grid);
    for (unsigned lane = 0; lane < kLanes; lane++) {
      const unsigned thread = index * kLanes + lane;
      const auto setAddress = [&](uint32_t row, const void* address) {
        warp.at(row, lane) = uintptr_t(address), warp.at(row + 1, lane) = uintptr_t(address) >> 32;
      };
      setAddress(kZero, nullptr);
      setAddress(kArgumentBase, blockMemory.arguments);
      setAddress(kSharedBase, blockMemory.shared);
      setAddress(kLocalBase, blockMemory.local[thread]);
      const auto [x, y, z] = coordinates(thread, block);
      warp.at(kThreadIndex, lane) = x;
      warp.at(kThreadIndex + 1, lane) = y;
      warp.at(kThreadIndex + 2, lane) = z;
      warp.at(kLaneIndex, lane) = lane;
    }
  }
}

}  // namespace

void runGrid(const Kernel& launched, Extent grid, Extent block, const void* arguments,
             uint64_t seed) {
  kernel = &launched;
  randomState = seed;
  memcpy(blockMemory.arguments, arguments, kernel->argumentBytes);
  prepareWarps(grid, block);
  races::beginLaunch();
  // A stride with no factor in common with the number of blocks visits each of them once.
  const uint64_t blocks = grid.count();
  uint64_t stride = randomBelow(~0u), i = randomBelow(~0u);
  while (std::gcd(stride, blocks) != 1) stride++;
  for (uint64_t done = 0; done < blocks; done++) {
    i = (i + stride) % blocks;
    races::beginBlock(i);
    runBlock(coordinates(i, grid), block.count());
  }
}

Position position(unsigned thread) { return {thread, barriers, warps[thread / kLanes].barriers}; }

void trap(const std::string& reason) { throw Error{kLaunchFailed, kernel->name + ": " + reason}; }

}  // namespace emulator
