// Naive versions of the NCCL calls in Nccl.java. They run in stream order and check their ranges.
// The ranks are processes on one host, which pass their data through shared memory.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

constexpr int kMaxRanks = 4;
constexpr size_t kMaxBytes = 1 << 23;
enum Type { kUint8 = 1, kFloat64 = 8 };
enum Result { kSuccess = 0, kSystemError = 2, kInvalidArgument = 4 };

struct UniqueId {
  char name[128];
};

// One message from one rank to another. It is empty while bytes is 0.
struct Message {
  std::atomic<size_t> bytes;
  char data[kMaxBytes];
};

struct SharedMemory {
  std::atomic<int64_t> arrivals, departures;
  Message messages[kMaxRanks][kMaxRanks];  // By sender, then receiver.
  size_t bytes[kMaxRanks];
  alignas(8) char data[kMaxRanks][kMaxBytes];
};

// Never freed, since queued work may outlive an abort.
struct Communicator {
  SharedMemory* shared;
  int ranks, rank;
  int64_t barriers = 0;
  std::atomic<bool> ended{false};

  // Each queued or captured operation has a copy.
  std::shared_ptr<int> uses = std::make_shared<int>();

  // Waits for a condition, or for an abort, as NCCL's kernels do.
  bool await(const std::function<bool()>& condition) const {
    while (!condition() && !ended) usleep(100);
    return !ended;
  }

  bool barrier() {
    shared->arrivals++;
    barriers++;
    return await([&] { return shared->arrivals >= barriers * ranks; });
  }
};

struct Transfer {
  bool sends;
  void* memory;
  size_t bytes;
  int peer;
  Communicator* c;
  void* stream;

  void run() const {
    Message& message =
        sends ? c->shared->messages[c->rank][peer] : c->shared->messages[peer][c->rank];
    if (!c->await([&] { return (message.bytes == 0) == sends; })) return;
    const bool equal = sends || message.bytes == bytes;
    memcpy(sends ? message.data : memory, sends ? memory : message.data, bytes);
    message.bytes = sends ? bytes : 0;
    require(equal, kLaunchFailed, "the ranks disagree on a message's size");
  }
};

// Outside a group, NCCL's send would wait for the peer's receive, so only groups are emulated.
thread_local bool inGroup;
thread_local std::vector<Transfer> group;

int addToGroup(const Transfer& t, int type) {
  if (!inGroup || type != kUint8 || t.peer < 0 || t.peer >= t.c->ranks) return kInvalidArgument;
  if (t.bytes == 0 || t.bytes > kMaxBytes) return kInvalidArgument;
  group.insert(t.sends ? group.begin() : group.end(), t);  // No send then waits for a receive.
  return kSuccess;
}

size_t width(int type) { return type == kUint8 ? 1 : 8; }

// Queues: every rank posts its source, and then `combine` fills this rank's target.
int collective(Communicator* c, void* stream, const void* source, size_t sourceBytes, void* target,
               size_t targetBytes, const Work& combine) {
  const int failed = callInContext([&] {
    require(!c->ended, kInvalidHandle, "the communicator has ended");
    require(sourceBytes <= kMaxBytes, kInvalidValue, "more than the emulator can carry");
    requireDeviceRange(source, sourceBytes);
    requireDeviceRange(target, targetBytes);
    enqueueLaunch(stream, [=, use = c->uses] {
      if (c->ended) return;
      memcpy(c->shared->data[c->rank], source, sourceBytes);
      c->shared->bytes[c->rank] = sourceBytes;
      if (!c->barrier()) return;
      const bool equal = c->shared->bytes[0] == sourceBytes;
      combine();
      c->barrier();
      require(equal, kLaunchFailed, "the ranks disagree on a collective's count");
    });
  });
  return failed ? kInvalidArgument : kSuccess;
}

void sum(const Communicator& c, size_t count, double* target) {
  for (size_t i = 0; i < count; i++) {
    target[i] = 0;
    for (int r = 0; r < c.ranks; r++) target[i] += reinterpret_cast<double*>(c.shared->data[r])[i];
  }
}

// NCCL lets the part overlap the whole only in the rank's own place.
bool placedWell(const void* part, const void* whole, size_t bytes, const Communicator& c) {
  const size_t offset = uintptr_t(part) - uintptr_t(whole);
  return offset == c.rank * bytes || offset >= c.ranks * bytes;
}

}  // namespace

API ncclGetUniqueId(UniqueId* id) {
  snprintf(id->name, sizeof id->name, "/descent-nccl-%d-%x", getpid(), std::random_device()());
  return kSuccess;
}

API ncclCommInitRank(Communicator** result, int ranks, UniqueId id, int rank) {
  if (callInContext([] {}) || rank < 0 || rank >= ranks || ranks > kMaxRanks)
    return kInvalidArgument;
  const int file = shm_open(id.name, O_CREAT | O_RDWR, 0600);
  if (file < 0 || ftruncate(file, sizeof(SharedMemory))) return kSystemError;
  void* shared = mmap(nullptr, sizeof(SharedMemory), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (shared == MAP_FAILED) return kSystemError;
  *result = new Communicator{static_cast<SharedMemory*>(shared), ranks, rank};
  (*result)->barrier();
  shm_unlink(id.name);
  return kSuccess;
}

API ncclCommAbort(Communicator* c) {
  if (c->ended.exchange(true)) return kInvalidArgument;
  c->shared->departures++;
  return kSuccess;
}

// Like NCCL's, it waits without a time-out: for each graph that holds an operation, and then for
// every other rank to end its communicator too.
API ncclCommDestroy(Communicator* c) {
  while (c->uses.use_count() > 1) usleep(2000);
  if (const int result = ncclCommAbort(c)) return result;
  while (c->shared->departures < c->ranks) usleep(2000);
  return kSuccess;
}

API ncclCommGetAsyncError(Communicator* c, int* error) {
  *error = kSuccess;
  return c->ended ? kInvalidArgument : kSuccess;
}

extern "C" EXPORTED const char* ncclGetErrorString(int result) {
  return result == kInvalidArgument ? "invalid argument" : "unhandled system error";
}

API ncclGroupStart() { return std::exchange(inGroup, true) ? kInvalidArgument : kSuccess; }

API ncclSend(void* source, size_t count, int type, int peer, Communicator* c, void* stream) {
  return addToGroup({true, source, count, peer, c, stream}, type);
}

API ncclRecv(void* target, size_t count, int type, int peer, Communicator* c, void* stream) {
  return addToGroup({false, target, count, peer, c, stream}, type);
}

API ncclGroupEnd() {
  const std::vector<Transfer> transfers = std::exchange(group, {});
  const int failed = callInContext([&] {
    require(std::exchange(inGroup, false), kIllegalState, "no group has started");
    for (const Transfer& t : transfers) {
      require(!t.c->ended, kInvalidHandle, "the communicator has ended");
      requireDeviceRange(t.memory, t.bytes);
      enqueueLaunch(t.stream, [t, use = t.c->uses] { t.run(); });
    }
  });
  return failed ? kInvalidArgument : kSuccess;
}

API ncclAllReduce(const void* source, void* target, size_t count, int type, int operation,
                  Communicator* c, void* stream) {
  const size_t bytes = count * width(type);
  if (type != kFloat64 || operation) return kInvalidArgument;
  return collective(c, stream, source, bytes, target, bytes,
                    [=] { sum(*c, count, static_cast<double*>(target)); });
}

API ncclBroadcast(const void* source, void* target, size_t count, int type, int root,
                  Communicator* c, void* stream) {
  const size_t bytes = count * width(type);
  if (root < 0 || root >= c->ranks) return kInvalidArgument;
  return collective(c, stream, source, bytes, target, bytes,
                    [=] { memcpy(target, c->shared->data[root], bytes); });
}

API ncclAllGather(const void* source, void* target, size_t count, int type, Communicator* c,
                  void* stream) {
  const size_t bytes = count * width(type);
  if (!placedWell(source, target, bytes, *c)) return kInvalidArgument;
  return collective(c, stream, source, bytes, target, c->ranks * bytes, [=] {
    for (int r = 0; r < c->ranks; r++) {
      memcpy(static_cast<char*>(target) + r * bytes, c->shared->data[r], bytes);
    }
  });
}

}  // namespace emulator
