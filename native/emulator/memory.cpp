// Device memory is host memory, filled with NaN at first, and with a guard zone on either side.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "emulator.h"

namespace emulator {
namespace {

constexpr size_t kGuardBytes = 256;  // Also the alignment, as on a GPU.
constexpr int kHost = -1;

struct Allocation {
  char* start;
  size_t bytes;
  int device;
  char guard[kGuardBytes];
};

std::map<const void*, Allocation> allocations;

int64_t& liveBytes(int device) { return device == kHost ? values.liveHostBytes : values.liveBytes; }

void writeGuards(const Allocation& a) {
  memcpy(a.start - kGuardBytes, a.guard, kGuardBytes);
  memcpy(a.start + a.bytes, a.guard, kGuardBytes);
}

char* allocate(size_t bytes, int device) {
  forbidDuringCapture("an allocation");
  require(bytes > 0, kInvalidValue, "cannot allocate 0 bytes");
  const int64_t limit = device == kHost ? values.hostMemoryLimit : values.memoryLimit;
  require(bytes <= size_t(std::max<int64_t>(0, limit - liveBytes(device))), kOutOfMemory,
          "out of memory");
  void* block;
  require(posix_memalign(&block, kGuardBytes, bytes + 2 * kGuardBytes) == 0, kOutOfMemory,
          "out of memory");
  char* start = static_cast<char*>(block) + kGuardBytes;
  Allocation& a = allocations[start] = {start, bytes, device, {}};
  // NaN in every type. It signals, so arithmetic changes it, and it differs between neighbours, so
  // copying one guard zone to another shows too.
  const uint64_t pattern = 0xfff5ffa5ffa5ff81 + values.allocations++ % 0x7e;
  for (size_t i = 0; i < kGuardBytes; i += 8) memcpy(a.guard + i, &pattern, 8);
  memset(start, 0xff, bytes);
  writeGuards(a);
  liveBytes(device) += bytes;
  return start;
}

void release(void* start, bool host) {
  forbidDuringCapture("freeing memory");
  const auto found = allocations.find(start);
  require(found != allocations.end() && host == (found->second.device == kHost), kInvalidValue,
          "the address is not the start of an allocation");
  runAllStreams();
  liveBytes(found->second.device) -= found->second.bytes;
  // Through volatile, or the compiler drops a store before free. A later read then sees NaN.
  void* volatile doomed = start;
  memset(doomed, 0xff, std::min<size_t>(found->second.bytes, 1 << 20));
  free(found->second.start - kGuardBytes);
  allocations.erase(found);
}

const Allocation* find(const void* address) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const Allocation& a = (--after)->second;
  return address < a.start + a.bytes ? &a : nullptr;
}

const Allocation& containing(const void* address, Code otherwise) {
  const Allocation* a = find(address);
  require(a, otherwise, "the driver does not know the address");
  return *a;
}

void requireCopyRanges(const char* target, const char* source, size_t bytes) {
  requireDeviceRange(target, bytes);
  requireDeviceRange(source, bytes);
  require(target + bytes <= source || source + bytes <= target, kInvalidValue,
          "the ranges of a copy overlap");
}

}  // namespace

void requireDeviceRange(const void* address, size_t bytes) {
  const Allocation& a = containing(address, kInvalidValue);
  require(bytes <= size_t(a.start + a.bytes - static_cast<const char*>(address)), kInvalidValue,
          "the range runs past the end of its allocation");
}

std::span<const char> allocationWithGuards(const char* address) {
  auto after = allocations.upper_bound(address + kGuardBytes);
  if (after == allocations.begin()) return {};
  const Allocation& a = (--after)->second;
  if (address >= a.start + a.bytes + kGuardBytes) return {};
  return {a.start - kGuardBytes, a.bytes + 2 * kGuardBytes};
}

void checkGuardZones() {
  for (const auto& [start, a] : allocations) {
    const bool before = memcmp(a.start - kGuardBytes, a.guard, kGuardBytes);
    if (before || memcmp(a.start + a.bytes, a.guard, kGuardBytes)) {
      writeGuards(a);
      throw Error{kIllegalAddress, std::string("a kernel wrote ") + (before ? "before" : "past") +
                                       " an allocation of " + std::to_string(a.bytes) + " bytes"};
    }
  }
}

API cuMemAlloc_v2(char** address, size_t bytes) {
  return callInContext([&] { *address = allocate(bytes, currentDevice()); });
}

API cuMemHostAlloc(char** address, size_t bytes, unsigned) {
  return callInContext([&] { *address = allocate(bytes, kHost); });
}

API cuMemFree_v2(void* address) {
  return callInContext([&] { release(address, false); });
}

API cuMemFreeHost(void* address) {
  return callInContext([&] { release(address, true); });
}

API cuMemHostGetDevicePointer_v2(void** device, void* host, unsigned) {
  return callInContext([&] { requireDeviceRange(host, 1), *device = host; });
}

API cuMemGetInfo_v2(size_t* free, size_t* total) {
  return callInContext([&] {
    *total = values.memoryLimit;
    *free = std::max<int64_t>(0, values.memoryLimit - values.liveBytes);
  });
}

// With mappingBytes set, an allocation looks like a reserved range that was mapped in pieces.
API cuMemGetAddressRange_v2(char** start, size_t* bytes, char* address) {
  return callInContext([&] {
    const Allocation& a = containing(address, kNotFound);
    const size_t piece = values.mappingBytes > 0 ? values.mappingBytes : a.bytes;
    const size_t offset = (address - a.start) / piece * piece;
    *start = a.start + offset;
    *bytes = std::min(piece, a.bytes - offset);
  });
}

// As in CUDA, an address that the driver does not know is no error, and gets no values.
API cuPointerGetAttributes(unsigned count, const int* attributes, void** results, void* address) {
  enum { kMemoryType = 2, kDeviceOrdinal = 9, kRangeStart = 11, kRangeSize = 12 };
  return call([&] {
    const Allocation* a = find(address);
    for (unsigned i = 0; a && i < count; i++) {
      if (attributes[i] == kMemoryType) {
        *static_cast<unsigned*>(results[i]) = a->device == kHost ? 1 : 2;
      } else if (attributes[i] == kDeviceOrdinal) {
        *static_cast<int*>(results[i]) = std::max(0, a->device);
      } else if (attributes[i] == kRangeStart) {
        *static_cast<char**>(results[i]) = a->start;
      } else {
        require(attributes[i] == kRangeSize, kInvalidValue, "the attribute is not emulated");
        *static_cast<size_t*>(results[i]) = a->bytes;
      }
    }
  });
}

API cuMemcpy(char* target, const char* source, size_t bytes) {
  return callInContext([&] {
    requireCopyRanges(target, source, bytes);
    waitForStream(nullptr);
    values.copies++;
    memcpy(target, source, bytes);
  });
}

API cuMemcpyAsync(char* target, const char* source, size_t bytes, void* stream) {
  return callInContext([&] {
    requireCopyRanges(target, source, bytes);
    enqueue(stream, [=] { memcpy(target, source, bytes); });
    values.copies++;
  });
}

API cuMemsetD8Async(void* target, unsigned char value, size_t bytes, void* stream) {
  return callInContext([&] {
    requireDeviceRange(target, bytes);
    enqueue(stream, [=] { memset(target, value, bytes); });
    values.copies++;
  });
}

}  // namespace emulator
