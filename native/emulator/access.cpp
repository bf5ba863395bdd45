// A kernel's loads, stores and atomics. Each is checked for its alignment, its range and races.
#include <algorithm>
#include <cstring>

#include "emulator.h"
#include "module.h"
#include "races.h"
#include "threads.h"

namespace emulator {
namespace {

using Kind = Instruction::Kind;

uint64_t read64(const Row* row, unsigned lane) {
  return uint64_t{row[1].lanes[lane]} << 32 | row[0].lanes[lane];
}

// Memory that a kernel may touch.
struct Region {
  Space space;
  std::span<const char> memory;

  bool holds(uint64_t address, size_t bytes) const {
    return (address >= uintptr_t(memory.data())) &
           (address <= uintptr_t(memory.data() + memory.size()) - bytes) & !memory.empty();
  }
};

Region regionOf(const Kernel& kernel, unsigned thread, uint64_t address, size_t bytes) {
  for (const Region region :
       {Region{Space::kShared, {blockMemory.shared, kernel.sharedBytes}},
        Region{Space::kArguments, {blockMemory.arguments, kernel.argumentBytes}},
        Region{Space::kLocal, {blockMemory.local[thread], kernel.localBytes}}}) {
    if (region.holds(address, bytes)) return region;
  }
  const std::span<const char> allocation = allocationWithGuards(reinterpret_cast<char*>(address));
  if (!allocation.empty()) return {Space::kGlobal, allocation};
  return {Space::kGlobal, kernel.module->variableAt(reinterpret_cast<char*>(address))};
}

// One instruction's accesses in one warp.
class WarpAccess {
 public:
  WarpAccess(const Instruction& instruction, Row* registers, unsigned warp, Mask lanes)
      : instruction(instruction), registers(registers), firstThread(warp * kLanes), lanes(lanes) {
    const Address& address = instruction.address;
    const Row *base = registers + baseOf(address.space), *row = registers + address.row;
    if (address.is64Bit) {
      for (unsigned lane = 0; lane < kLanes; lane++) {
        addresses[lane] = read64(base, lane) + read64(row, lane) + address.offset;
      }
    } else {
      for (unsigned lane = 0; lane < kLanes; lane++) {
        addresses[lane] = read64(base, lane) + uint32_t(row->lanes[lane] + address.offset);
      }
    }
    const uint64_t first = addresses[__builtin_ctz(lanes)];
    uint64_t differences = 0;
    for (uint64_t lane = 0; lane < kLanes; lane++) {
      differences |= (addresses[lane] ^ first) & -(uint64_t{lanes} >> lane & 1);
    }
    isUniform = differences == 0;
    if ((differences | first) & (bytes() - 1)) trap("misaligned address");
  }

  void check(const Kernel& kernel) const {
    Mask checked = lanes;
    // Where all lanes read one address, any write that races with one of them races with the first
    // or the last.
    if (isUniform && instruction.kind == Kind::kLoad) {
      checked = (lanes & -lanes) | 1u << (31 - __builtin_clz(lanes));
    }
    const races::Use use = instruction.kind == Kind::kAtomic  ? races::kAtomic
                           : instruction.kind == Kind::kStore ? races::kWrite
                                                              : races::kRead;
    Region region{};
    eachLane(checked, [&](unsigned lane) {
      const uint64_t address = addresses[lane];
      if (!region.holds(address, bytes())) {
        region = regionOf(kernel, firstThread + lane, address, bytes());
        const Space space = instruction.address.space;
        if (!region.holds(address, bytes()) ||
            (space != Space::kGeneric && space != region.space) ||
            (region.space == Space::kArguments && use != races::kRead)) {
          trap("illegal address");
        }
      }
      if (region.space == Space::kGlobal || region.space == Space::kShared) {
        races::check({firstThread + lane, address, bytes(), use, instruction.isVolatile,
                      region.space == Space::kShared});
      }
    });
  }

  template <class T>
  void run(unsigned order) const {
    if (instruction.kind == Kind::kLoad) return load<T>();
    // Where lanes write to one address, the order decides the result.
    for (unsigned i = 0, lane = order % kLanes; i < kLanes; i++) {
      lane = (lane + (order / kLanes | 1)) % kLanes;
      if (!(lanes >> lane & 1)) continue;
      instruction.kind == Kind::kStore ? store<T>(lane) : update<T>(lane);
    }
  }

 private:
  unsigned bytes() const { return instruction.element.bits / 8 * instruction.count; }

  template <class T>
  T* memory(unsigned lane) const {
    return reinterpret_cast<T*>(addresses[lane]);
  }

  template <class T>
  static T get(const Row* row, unsigned lane) {
    return sizeof(T) == 8 ? read64(row, lane) : row->lanes[lane];
  }

  template <class T>
  void load() const {
    for (unsigned i = 0; i < instruction.count; i++) {
      for (unsigned half = 0; half < instruction.resultRows; half++) {
        uint32_t* result = registers[instruction.operands[i] + half].lanes;
        const auto value = [&](unsigned lane) { return int64_t(memory<T>(lane)[i]) >> 32 * half; };
        if (isUniform) {
          const uint32_t same = value(__builtin_ctz(lanes)), mask = lanes;
          for (unsigned lane = 0; lane < kLanes; lane++) {
            result[lane] ^= (result[lane] ^ same) & -(mask >> lane & 1);
          }
        } else {
          eachLane(lanes, [&](unsigned lane) { result[lane] = value(lane); });
        }
      }
    }
  }

  template <class T>
  void store(unsigned lane) const {
    for (unsigned i = 0; i < instruction.count; i++) {
      memory<T>(lane)[i] = get<T>(registers + instruction.operands[i], lane);
    }
  }

  template <class T>
  void update(unsigned lane) const {
    const uint64_t old = *memory<T>(lane);
    for (unsigned half = 0; half < instruction.resultRows; half++) {
      registers[instruction.operands[0] + half].lanes[lane] = old >> 32 * half;
    }
    Row next[2];
    instruction.compute(next, registers, instruction.operands);
    *memory<T>(lane) = get<T>(next, lane);
  }

  const Instruction& instruction;
  Row* const registers;
  const unsigned firstThread;
  const Mask lanes;
  bool isUniform;
  uint64_t addresses[kLanes];
};

}  // namespace

void access(const Kernel& kernel, const Instruction& instruction, Row* registers, unsigned warp,
            Mask lanes, unsigned order) {
  const WarpAccess access(instruction, registers, warp, lanes);
  access.check(kernel);
  const bool isSigned = instruction.element.kind == 's';
  switch (instruction.element.bits) {
    case 8:
      return isSigned ? access.run<int8_t>(order) : access.run<uint8_t>(order);
    case 16:
      return isSigned ? access.run<int16_t>(order) : access.run<uint16_t>(order);
    case 32:
      return isSigned ? access.run<int32_t>(order) : access.run<uint32_t>(order);
    default:
      return access.run<uint64_t>(order);
  }
}

}  // namespace emulator
