// Each byte remembers who has read and written it in this launch. One access precedes another if
//   - one thread made both;
//   - a __syncthreads of their block, or a __syncwarp of their whole warp, lies between them; or
//   - the first block then ran __threadfence and an atomic, and the second block an atomic on the
//     same address and __threadfence.
// As in CUDA, a shuffle orders no memory. Atomic and volatile accesses never race with each other.
#include "races.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "threads.h"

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

// Neighbouring bytes that have only ever been accessed together.
struct Cell {
  History writes, reads;
};

// A page's cells all have the size of the narrowest access to it so far.
struct Page {
  unsigned cellShift;
  Cell cells[kPageBytes];

  void splitFor(unsigned shift) {
    for (unsigned i = kPageBytes >> shift; i-- > 0;) cells[i] = cells[i >> (cellShift - shift)];
    cellShift = shift;
  }
};

// A fence, and the address of the atomic that goes with it.
struct FenceAndAtomic {
  Id fence;
  uint64_t address;
};

bool enabled;
uint64_t block;
std::vector<Access> accesses;
Id firstOfBlock;
Id firstAfterBarrier[kMaxThreads / kLanes];  // By warp.

std::deque<Page> pagePool;
std::unordered_map<uintptr_t, Page*> pages;
std::pair<uintptr_t, Page*> recentPages[64];

struct {
  Id plain, fence, atomic;
  uint64_t atomicAddress;
} latestOfThread[kMaxThreads];
std::unordered_map<uint64_t, FenceAndAtomic> releases;  // By block.
FenceAndAtomic acquire;                                 // The running block's.

Id newAccess(unsigned thread, bool isAtomic) {
  accesses.push_back({block, position(thread), isAtomic});
  latestOfThread[thread].plain = 0;
  return accesses.size() - 1;
}

Id plainAccess(unsigned thread) {
  Id& id = latestOfThread[thread].plain;
  if (id < firstAfterBarrier[thread / kLanes]) id = newAccess(thread, false);
  return id;
}

Page& pageOf(uintptr_t address, unsigned shift) {
  const uintptr_t number = address / kPageBytes;
  auto& recent = recentPages[number * 0x9e3779b97f4a7c15 >> 58];
  if (recent.first != number) {
    Page*& page = pages[number];
    if (!page) {
      if (pagePool.size() < pages.size()) pagePool.emplace_back();
      page = &pagePool[pages.size() - 1];
      page->cellShift = shift;
      std::fill_n(page->cells, kPageBytes >> shift, Cell{});
    }
    recent = {number, page};
  }
  if (shift < recent.second->cellShift) recent.second->splitFor(shift);
  return *recent.second;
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
  char message[200];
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

inline void checkCell(Cell& cell, Id id, bool isWrite, bool isShared) {
  if (isShared && cell.writes.latest < firstOfBlock) {
    if (!isWrite) trap("a read of shared memory that the block has not written");
    cell = {};
  }
  const char* does = isWrite ? "writes" : "reads";
  if (const Id other = conflict(cell.writes, id)) report(isShared, id, does, other, "wrote");
  if (const Id other = isWrite ? conflict(cell.reads, id) : 0) {
    report(isShared, id, does, other, "read");
  }
  History& history = isWrite ? cell.writes : cell.reads;
  history = extend(history, id);
}

}  // namespace

void beginLaunch() {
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
  std::ranges::fill(firstAfterBarrier, firstOfBlock);
  acquire = {};
}

void passBarrier(unsigned warp) { firstAfterBarrier[warp] = accesses.size(); }

void fence(unsigned thread) {
  if (!enabled) return;
  auto& latest = latestOfThread[thread];
  latest.fence = newAccess(thread, false);
  if (latest.atomic >= firstOfBlock) acquire = {latest.fence, latest.atomicAddress};
}

void check(const MemoryAccess& access) {
  if (!enabled) return;
  const auto& [thread, address, bytes, use, isVolatile, isShared] = access;
  const Id id = use == kAtomic || isVolatile ? newAccess(thread, true) : plainAccess(thread);
  Page& page = pageOf(address, __builtin_ctz(bytes));
  Cell* first = page.cells + (address % kPageBytes >> page.cellShift);
  for (Cell& cell : std::span(first, bytes >> page.cellShift)) {
    checkCell(cell, id, use != kRead, isShared);
  }
  if (use == kAtomic) {
    auto& latest = latestOfThread[thread];
    if (latest.fence >= firstOfBlock) releases[block] = {latest.fence, address};
    latest.atomic = id;
    latest.atomicAddress = address;
  }
}

}  // namespace emulator::races
