// A kernel's PTX, decoded for the interpreter. Each instruction runs for a whole warp at once.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace emulator {

constexpr unsigned kLanes = 32, kMaxThreads = 1024;
constexpr size_t kMaxArgumentBytes = 4096, kMaxSharedBytes = 48 * 1024, kMaxLocalBytes = 4096;

// One bit for each lane of a warp.
using Mask = uint32_t;

template <class F>
void eachLane(Mask mask, F f) {
  for (; mask; mask &= mask - 1) f(unsigned(__builtin_ctz(mask)));
}

// One register in every lane. A 64-bit register takes two rows, the low half first. A predicate is
// 0 or 1.
struct alignas(64) Row {
  uint32_t lanes[kLanes];
};

// The rows that every kernel starts with. Literals get rows too, so an operand is always a row.
enum FixedRow : uint32_t {
  kZero = 0,  // Two rows, like the addresses at which three state spaces start.
  kArgumentBase = 2,
  kSharedBase = 4,
  kLocalBase = 6,
  kThreadIndex = 8,  // These four have x, y and z.
  kBlockSize = 11,
  kBlockIndex = 14,
  kGridSize = 17,
  kLaneIndex = 20,
  kFixedRows
};

enum class Space : uint8_t { kGeneric, kGlobal, kArguments, kShared, kLocal };

// The row that turns an address within a space into a generic one, which is the host's.
constexpr uint32_t baseOf(Space space) {
  return space == Space::kArguments ? kArgumentBase
         : space == Space::kShared  ? kSharedBase
         : space == Space::kLocal   ? kLocalBase
                                    : kZero;
}

// A PTX type, such as .f32. The kinds are b, s, u, f and p for a predicate.
struct Type {
  char kind;
  unsigned bits;

  unsigned rows() const { return bits == 64 ? 2 : 1; }
};

// Fills every lane of `result` from the same lane of the rows that `operands` lists.
using Compute = void (*)(Row* result, const Row* registers, const uint32_t* operands);

// Where a load, store or atomic goes: a register, plus an offset, within a space.
struct Address {
  uint32_t row;
  bool is64Bit;
  Space space;
  int64_t offset;
};

struct Instruction {
  enum Kind : uint8_t {
    kCompute,
    kLoad,    // Into the `count` operands.
    kStore,   // The `count` operands.
    kAtomic,  // Replaces a value with compute(operands). The first operand receives the old one.
    kFence,
    kBranch,
    kBarrier,      // The result counts the block's threads whose first operand is true.
    kWarpBarrier,  // The first operand of this and the next two is the mask of lanes to wait for.
    kShuffle,      // The result is the second operand, in the lane that the third names.
    kBallot,       // The result has the second operand of every lane.
    kExit,
    kTrap,
  };

  Kind kind;
  uint8_t resultRows = 0;  // For a load, the rows of each operand.
  uint8_t count = 1;
  bool isVolatile = false;
  // It runs in the lanes where the row `guard` differs from `skipsIf`.
  bool skipsIf = true;
  uint32_t guard = kZero;
  uint32_t result = 0;
  uint32_t operands[4] = {};
  uint32_t target = 0;  // Of a branch.
  uint32_t mark = 0;    // Its statement's place in Kernel::marks.
  Compute compute = nullptr;
  Type element = {};  // In memory.
  Address address = {};
};

class Module;

struct Kernel {
  const Module* module;
  std::string name;
  std::vector<Instruction> code;
  std::vector<std::pair<uint32_t, uint32_t>> literals;  // A row, and its value.
  uint32_t rows = kFixedRows;
  size_t argumentBytes = 0, sharedBytes = 0, localBytes = 0;
  unsigned maxThreads = kMaxThreads;
  uint8_t* marks;  // Set to 1 for each statement that has run.
};

// An instruction whose result depends only on its operands in the same lane.
struct Operation {
  Compute compute;
  Type result;
  std::vector<Type> operands;
};

// Takes a whole opcode, such as "add.rn.f32". Returns null if it is not emulated.
const Operation* findOperation(const std::string& opcode);

}  // namespace emulator
