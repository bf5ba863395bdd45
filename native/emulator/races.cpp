// Each byte remembers who has read and written it in this launch. One access precedes another if
//   - one thread made both;
//   - a __syncthreads of their block, or a __syncwarp of their whole warp, lies between them; or
//   - the first block then ran __threadfence and an atomic, and the second block an atomic on the
//     same address and __threadfence.
// As in CUDA, a shuffle orders no memory. Atomic and volatile accesses never race with each other.
#include "races.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <unordered_map>
#include <vector>

namespace emulator::races {
namespace {

// Allocations are aligned to this, so a launch always touches the same number of pages.
constexpr uintptr_t kPageBytes = 256;
// A launch's later blocks go unchecked once it has touched 4 MiB, or made this many accesses'
// records.
constexpr size_t kMaxPages = (4 << 20) / kPageBytes, kMaxAccesses = 1 << 22;

// Stands for all that a thread does between two synchronizations.
struct Access {
  uint64_t block;
  Position position;
  bool isAtomic;
};

// An index into `accesses`, which are in the order in which they ran. 0 is none.
using Id = uint32_t;

// The latest access, and the one least ordered with it: in another block, else warp, else thread.
// Blocks and barriers run in order, so what follows both follows all the others.
struct History {
  Id latest, other;
};

struct Byte {
  History writes, reads;
};
using Page = std::array<Byte, kPageBytes>;

// A fence, and the address of the atomic that goes with it.
struct FenceAndAtomic {
  Id fence;
  const void* address;
};

bool enabled;
const Kernel* kernel;
uint64_t block;
std::vector<Access> accesses;
Id firstOfBlock, currentPlain;

std::deque<Page> pagePool;
std::unordered_map<uintptr_t, Page*> pages;
std::pair<uintptr_t, Page*> recentPages[64];

struct {
  Id fence, atomic;
  const void* atomicAddress;
} latestOfThread[kMaxThreads];
std::unordered_map<uint64_t, FenceAndAtomic> releases;  // By block.
FenceAndAtomic acquire;                                 // The running block's.

Id newAccess(bool isAtomic) {
  accesses.push_back({block, position(), isAtomic});
  currentPlain = 0;
  return accesses.size() - 1;
}

Page& pageOf(uintptr_t address) {
  const uintptr_t number = address / kPageBytes;
  auto& recent = recentPages[number * 0x9e3779b97f4a7c15 >> 58];
  if (recent.first == number) return *recent.second;
  Page*& page = pages[number];
  if (!page) {
    if (pagePool.size() < pages.size()) pagePool.emplace_back();
    page = &(pagePool[pages.size() - 1] = {});
  }
  recent = {number, page};
  return *page;
}

inline bool precedesInBlock(Id first, Id second) {
  const Position &a = accesses[first].position, &b = accesses[second].position;
  return first <= second && (a.thread == b.thread || a.barriers < b.barriers ||
                             (a.thread / 32 == b.thread / 32 && a.warpBarriers < b.warpBarriers));
}

// `second` is in the running block.
inline bool precedes(Id first, Id second) {
  if (first == 0) return true;
  if (first >= firstOfBlock) return precedesInBlock(first, second);
  if (!acquire.fence || !precedesInBlock(acquire.fence, second)) return false;
  const FenceAndAtomic& release = releases[accesses[first].block];
  return release.address == acquire.address && precedesInBlock(first, release.fence);
}

// 0 if `first` precedes `second`, and more the wider the barrier that would order them.
inline int distance(Id first, Id second) {
  if (precedes(first, second)) return 0;
  if (first < firstOfBlock) return 3;
  return accesses[first].position.thread / 32 != accesses[second].position.thread / 32 ? 2 : 1;
}

inline History extend(History history, Id id) {
  if (history.latest == id) return history;
  const bool keepsOther = distance(history.other, id) > distance(history.latest, id);
  return {id, keepsOther ? history.other : history.latest};
}

[[noreturn]] void report(bool isShared, Id id, const char* does, Id earlier, const char* did) {
  static char message[200];
  const Access &now = accesses[id], &then = accesses[earlier];
  snprintf(message, sizeof message,
           "a race in %s memory: thread %u of block %lu %s what thread %u of block %lu %s",
           isShared ? "shared" : "global", now.position.thread, now.block, does,
           then.position.thread, then.block, did);
  trap(message);
}

// Returns an access in a history that races with another, or 0.
inline Id conflict(History history, Id id) {
  if (history.latest == 0) return 0;
  for (const Id earlier : {history.latest, history.other}) {
    if (!precedes(earlier, id) && !(accesses[earlier].isAtomic && accesses[id].isAtomic)) {
      return earlier;
    }
  }
  return 0;
}

// Returns the byte's history after the access.
[[gnu::always_inline]] inline Byte checkByte(Byte byte, Id id, bool isWrite, bool isShared) {
  if (isShared && byte.writes.latest < firstOfBlock) {
    if (!isWrite) trap("a read of shared memory that the block has not written");
    byte = {};
  }
  const char* does = isWrite ? "writes" : "reads";
  if (const Id other = conflict(byte.writes, id)) report(isShared, id, does, other, "wrote");
  if (const Id other = isWrite ? conflict(byte.reads, id) : 0) {
    report(isShared, id, does, other, "read");
  }
  return isWrite ? Byte{extend(byte.writes, id), byte.reads}
                 : Byte{byte.writes, extend(byte.reads, id)};
}

[[gnu::noinline]] void checkRange(const char* start, size_t bytes, bool isWrite, bool isAtomic) {
  const Id id = isAtomic       ? newAccess(true)
                : currentPlain ? currentPlain
                               : currentPlain = newAccess(false);
  const bool isShared = start >= kernel->sharedStart && start < kernel->sharedEnd;
  for (uintptr_t at = uintptr_t(start), end = at + bytes; at < end;) {
    Byte* byte = &pageOf(at)[at % kPageBytes];
    const Byte before = *byte, after = checkByte(before, id, isWrite, isShared);
    // Its neighbours mostly have the same history, and so the same result.
    do {
      *byte++ = after;
    } while (++at < end && at % kPageBytes != 0 && memcmp(byte, &before, sizeof before) == 0);
  }
}

inline void check(const void* address, size_t bytes, bool isWrite, bool isAtomic) {
  if (!isPrivate(address) && enabled) {
    checkRange(static_cast<const char*>(address), bytes, isWrite, isAtomic);
  }
}

}  // namespace

void beginLaunch(const Kernel& launched) {
  kernel = &launched;
  accesses.resize(1);
  // Unlike clear(), these also drop the buckets that a large launch has left.
  pages = decltype(pages)();
  releases = decltype(releases)();
  std::fill_n(recentPages, std::size(recentPages), std::pair<uintptr_t, Page*>{});
  memset(latestOfThread, 0, sizeof latestOfThread);
}

void beginBlock(uint64_t index) {
  enabled = pages.size() < kMaxPages && accesses.size() < kMaxAccesses;
  block = index;
  firstOfBlock = accesses.size();
  acquire = {};
}

void resume() { currentPlain = 0; }

void atomic(const void* address, size_t bytes) {
  if (!enabled) return;
  check(address, bytes, true, true);
  auto& latest = latestOfThread[position().thread];
  if (latest.fence >= firstOfBlock) releases[block] = {latest.fence, address};
  latest.atomic = accesses.size() - 1;
  latest.atomicAddress = address;
}

void fence() {
  if (!enabled) return;
  auto& latest = latestOfThread[position().thread];
  latest.fence = newAccess(false);
  if (latest.atomic >= firstOfBlock) acquire = {latest.fence, latest.atomicAddress};
}

// What -fsanitize=thread calls, in place of its own library.
#define HOOK(name) extern "C" EXPORTED void __tsan_##name
#define HOOKS(kind, isAtomic, bytes)                                                       \
  HOOK(kind##read##bytes)(const void* address) { check(address, bytes, false, isAtomic); } \
  HOOK(kind##write##bytes)(const void* address) { check(address, bytes, true, isAtomic); }
#define HOOKS_OF_SIZE(bytes) HOOKS(, false, bytes) HOOKS(volatile_, true, bytes)

HOOKS_OF_SIZE(1)
HOOKS_OF_SIZE(2)
HOOKS_OF_SIZE(4)
HOOKS_OF_SIZE(8)
HOOKS_OF_SIZE(16)
HOOK(read_range)(const void* address, size_t bytes) { check(address, bytes, false, false); }
HOOK(write_range)(const void* address, size_t bytes) { check(address, bytes, true, false); }
HOOK(init)() {}

}  // namespace emulator::races
