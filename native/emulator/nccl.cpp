// Naive versions of the NCCL calls in Nccl.java. They run in stream order and check their ranges.
// The ranks are processes on one host, which pass their data through shared memory.
//
// Only non-blocking communicators are emulated. A call reaches its stream as late as NCCL allows:
// at the poll that reports it complete. What NCCL's documentation forbids ends the process, since
// the caller might ignore an error.
#include <fcntl.h>
#include <signal.h>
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

constexpr int kMaxRanks = 4, kMisuseStatus = 70;
constexpr size_t kMaxBytes = 1 << 23;
enum Type { kUint8 = 1, kFloat32 = 7, kFloat64 = 8 };
enum Result { kSuccess, kSystemError = 2, kInvalidArgument = 4, kRemoteError = 6, kInProgress = 7 };
enum Kind { kInit, kTransfers, kAllReduce, kBroadcast, kAllGather, kReduceScatter, kKinds };

void forbid(bool isMisuse, const char* what) {
  if (!isMisuse) return;
  fprintf(stderr, "NCCL forbids %s\n", what);
  _exit(kMisuseStatus);
}

struct UniqueId {
  char name[128];
};

// The start of ncclConfig_t.
struct Config {
  size_t size;
  unsigned magic, version;
  int blocking;
};

// What the ranks that meet in a call must agree on.
struct Signature {
  Kind kind;
  int type, root;
  size_t count;
  size_t previous;  // The communicator of the process's call before this one.

  void requireEqual(const Signature& other) const {
    forbid(kind != other.kind || type != other.type || root != other.root || count != other.count,
           "ranks to differ in their calls or their counts");
    forbid(previous != other.previous, "ranks to use two communicators in different orders");
  }
};

struct Message {
  std::atomic<bool> isFull;
  Signature signature;
  alignas(8) char data[kMaxBytes];
};

struct SharedMemory {
  std::atomic<int64_t> arrivals;
  std::atomic<pid_t> processes[kMaxRanks];
  std::atomic<bool> hasEnded[kMaxRanks];
  std::atomic<int> connected[kKinds];       // How many ranks have made a call of each kind.
  Message transfers[kMaxRanks][kMaxRanks];  // By sender, then receiver.
  Message posts[kMaxRanks];                 // Each rank's source in a collective.
};

// Never freed, since queued work may outlive an abort.
struct Communicator {
  SharedMemory* shared;
  UniqueId id;
  int ranks, rank;
  int64_t barriers = 0;
  bool hasCalled[kKinds] = {}, isFinalized = false;
  std::atomic<bool> isEntered{false}, hasEnded{false};

  // What each poll tries, while a call is in progress.
  std::function<Result()> pending;

  // Each queued or captured operation has a copy.
  std::shared_ptr<int> uses = std::make_shared<int>();

  bool isGone(int peer) const {
    const pid_t process = shared->processes[peer];
    return shared->hasEnded[peer] || (process && kill(process, 0) != 0);
  }

  // Waits for a condition, or for an abort, as NCCL's kernels do.
  bool await(const std::function<bool()>& condition) const {
    while (!condition() && !hasEnded) usleep(100);
    return !hasEnded;
  }

  bool barrier() {
    shared->arrivals++;
    barriers++;
    return await([&] { return shared->arrivals >= barriers * ranks; });
  }

  // The first call of each kind connects the ranks, and so is in progress until all have made it.
  int start(Kind kind, std::function<Result()> finish) {
    forbid(isFinalized, "a call after ncclCommFinalize");
    if (!std::exchange(hasCalled[kind], true) && !values.ncclHangs) shared->connected[kind]++;
    pending = [=, this] {
      if (shared->connected[kind] == ranks) return finish();
      for (int peer = 0; peer < ranks; peer++) {
        if (isGone(peer)) return kRemoteError;
      }
      return kInProgress;
    };
    return kInProgress;
  }

  int launch(Kind kind, void* stream, Work work) {
    return start(kind, [=, this] {
      const int failed = call([&] { enqueueLaunch(stream, [work, use = uses] { work(); }); });
      return failed ? kInvalidArgument : kSuccess;
    });
  }
};

std::atomic<int> threadsInside;

[[gnu::destructor]] void checkExit() {
  forbid(threadsInside > 0, "a process to exit while one of its threads is in a call");
}

// One thread's stay in a communicator: a call, or a group from its first transfer to its end.
class Entry {
 public:
  enum Need { kIdle, kAnyState };

  explicit Entry(Communicator* c, Need need = kIdle) : c(c) {
    forbid(c->isEntered.exchange(true), "two threads in one communicator, even to abort it");
    forbid(c->hasEnded, "using a communicator that was destroyed or aborted");
    forbid(need == kIdle && c->pending, "a call while the last is in progress or has failed");
    threadsInside++;
  }

  ~Entry() { threadsInside--, c->isEntered = false; }

  Communicator* const c;
};

Signature sign(const Communicator& c, Kind kind, int type, int root, size_t count) {
  static std::atomic<size_t> latest;
  const size_t own = std::hash<std::string_view>()(c.id.name);
  const size_t previous = latest.exchange(own);
  // Before its first call of any kind, the processes may have been in different jobs.
  bool isFirst = true;
  for (int other = kTransfers; other < kKinds; other++) isFirst &= !c.hasCalled[other];
  return {kind, type, root, count, isFirst ? 0 : previous};
}

size_t width(int type) { return type == kFloat64 ? 8 : type == kFloat32 ? 4 : 1; }

bool isDeviceRange(const void* address, size_t bytes) {
  return bytes <= kMaxBytes && callInContext([&] { requireDeviceRange(address, bytes); }) == 0;
}

struct Transfer {
  bool sends;
  void* memory;
  size_t bytes;
  int peer;

  void run(const Communicator& c, Signature signature) const {
    Message& message =
        sends ? c.shared->transfers[c.rank][peer] : c.shared->transfers[peer][c.rank];
    if (!c.await([&] { return message.isFull != sends; })) return;
    signature.count = bytes;
    if (sends) message.signature = signature;
    signature.requireEqual(message.signature);
    memcpy(sends ? message.data : memory, sends ? memory : message.data, bytes);
    message.isFull = sends;
  }
};

// Outside a group, NCCL's send would wait for the peer's receive, so only groups are emulated.
struct Group {
  std::unique_ptr<Entry> entry;
  void* stream;
  std::vector<Transfer> transfers;
};
thread_local std::unique_ptr<Group> group;

int addToGroup(const Transfer& t, int type, Communicator* c, void* stream) {
  if (!group || type != kUint8 || t.peer < 0 || t.peer >= c->ranks) return kInvalidArgument;
  if (!group->entry) group->entry = std::make_unique<Entry>(c), group->stream = stream;
  if (group->entry->c != c || group->stream != stream) return kInvalidArgument;
  if (t.bytes == 0 || !isDeviceRange(t.memory, t.bytes)) return kInvalidArgument;
  std::vector<Transfer>& all = group->transfers;
  all.insert(t.sends ? all.begin() : all.end(), t);  // No send then waits for a receive.
  return kSuccess;
}

struct Buffers {
  const void* source;
  size_t sourceBytes;
  void* target;
  size_t targetBytes;
};

// Queues: every rank posts its source, and then `combine` fills this rank's target.
int collective(Communicator* c, void* stream, Kind kind, int type, int root, Buffers b,
               Work combine) {
  const Entry entry(c);
  if (group || !isDeviceRange(b.source, b.sourceBytes) || !isDeviceRange(b.target, b.targetBytes)) {
    return kInvalidArgument;
  }
  const bool sourceIsPart = b.sourceBytes < b.targetBytes;
  const size_t part = std::min(b.sourceBytes, b.targetBytes);
  const ptrdiff_t offset = (intptr_t(b.source) - intptr_t(b.target)) * (sourceIsPart ? 1 : -1);
  const bool overlaps =
      offset > -ptrdiff_t(part) && offset < ptrdiff_t(std::max(b.sourceBytes, b.targetBytes));
  forbid(overlaps && size_t(offset) != (b.sourceBytes == b.targetBytes ? 0 : c->rank * part),
         "buffers to overlap, except in the rank's own place");
  return c->launch(kind, stream, [=, signature = sign(*c, kind, type, root, part)] {
    if (c->hasEnded) return;
    memcpy(c->shared->posts[c->rank].data, b.source, b.sourceBytes);
    c->shared->posts[c->rank].signature = signature;
    if (!c->barrier()) return;
    for (int r = 0; r < c->ranks; r++) signature.requireEqual(c->shared->posts[r].signature);
    combine();
    c->barrier();
  });
}

// Adds as a ring does: the rank `last` adds its own term last.
template <class T>
void sum(const Communicator& c, int last, size_t first, size_t count, void* target) {
  for (size_t i = 0; i < count; i++) {
    T total = 0;
    for (int step = 1; step <= c.ranks; step++) {
      total += reinterpret_cast<T*>(c.shared->posts[(last + step) % c.ranks].data)[first + i];
    }
    static_cast<T*>(target)[i] = total;
  }
}

}  // namespace

API ncclGetUniqueId(UniqueId* id) {
  snprintf(id->name, sizeof id->name, "/descent-nccl-%d-%x", getpid(), std::random_device()());
  return kSuccess;
}

API ncclCommInitRankConfig(Communicator** result, int ranks, UniqueId id, int rank,
                           Config* config) {
  if (callInContext([] {}) || rank < 0 || rank >= ranks || ranks > kMaxRanks || !config ||
      config->size < offsetof(Config, blocking) + sizeof(int) || config->magic != 0xcafebeef ||
      config->version < 21400 || config->blocking != 0) {
    return kInvalidArgument;
  }
  const int file = shm_open(id.name, O_CREAT | O_RDWR, 0600);
  if (file < 0 || ftruncate(file, sizeof(SharedMemory))) return kSystemError;
  void* shared = mmap(nullptr, sizeof(SharedMemory), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (shared == MAP_FAILED) return kSystemError;
  Communicator* c = *result = new Communicator{static_cast<SharedMemory*>(shared), id, ranks, rank};
  c->shared->processes[rank] = getpid();
  return c->start(kInit, [c] { return shm_unlink(c->id.name), kSuccess; });
}

API ncclCommGetAsyncError(Communicator* c, int* state) {
  const Entry entry(c, Entry::kAnyState);
  *state = c->pending ? c->pending() : kSuccess;
  if (*state == kSuccess) c->pending = nullptr;
  return kSuccess;
}

// It is in progress while a queue or a graph holds an operation.
API ncclCommFinalize(Communicator* c) {
  const Entry entry(c);
  forbid(std::exchange(c->isFinalized, true), "a second ncclCommFinalize");
  c->pending = [c] { return c->uses.use_count() > 1 ? kInProgress : kSuccess; };
  return kInProgress;
}

// Like NCCL's, it waits for every other rank to end its communicator too, without a time-out.
API ncclCommDestroy(Communicator* c) {
  const Entry entry(c);
  if (!c->isFinalized) return kInvalidArgument;
  c->hasEnded = c->shared->hasEnded[c->rank] = true;
  for (int peer = 0; peer < c->ranks; peer++) {
    while (!c->isGone(peer)) usleep(2000);
  }
  return kSuccess;
}

API ncclCommAbort(Communicator* c) {
  const Entry entry(c, Entry::kAnyState);
  c->hasEnded = c->shared->hasEnded[c->rank] = true;
  shm_unlink(c->id.name);
  return kSuccess;
}

extern "C" EXPORTED const char* ncclGetErrorString(int result) {
  return result == kInvalidArgument ? "invalid argument"
         : result == kRemoteError   ? "remote process exited or there was a network error"
                                    : "unhandled system error";
}

API ncclGroupStart() {
  if (group) return kInvalidArgument;
  group = std::make_unique<Group>();
  return kSuccess;
}

API ncclSend(void* source, size_t count, int type, int peer, Communicator* c, void* stream) {
  return addToGroup({true, source, count, peer}, type, c, stream);
}

API ncclRecv(void* target, size_t count, int type, int peer, Communicator* c, void* stream) {
  return addToGroup({false, target, count, peer}, type, c, stream);
}

API ncclGroupEnd() {
  forbid(!group, "ending a group that has not started");
  const std::unique_ptr<Group> ended = std::move(group);
  if (!ended->entry) return kSuccess;
  Communicator* c = ended->entry->c;
  const Signature signature = sign(*c, kTransfers, kUint8, 0, 0);
  return c->launch(kTransfers, ended->stream, [=, transfers = ended->transfers] {
    for (const Transfer& t : transfers) t.run(*c, signature);
  });
}

API ncclAllReduce(const void* source, void* target, size_t count, int type, int operation,
                  Communicator* c, void* stream) {
  const size_t bytes = count * width(type);
  if (type != kFloat64 || operation) return kInvalidArgument;
  return collective(c, stream, kAllReduce, type, 0, {source, bytes, target, bytes},
                    [=] { sum<double>(*c, c->ranks - 1, 0, count, target); });
}

API ncclReduceScatter(const void* source, void* target, size_t count, int type, int operation,
                      Communicator* c, void* stream) {
  const size_t bytes = count * width(type);
  if (type != kFloat32 || operation) return kInvalidArgument;
  return collective(c, stream, kReduceScatter, type, 0, {source, c->ranks * bytes, target, bytes},
                    [=] { sum<float>(*c, c->rank, c->rank * count, count, target); });
}

API ncclBroadcast(const void* source, void* target, size_t count, int type, int root,
                  Communicator* c, void* stream) {
  const size_t bytes = count * width(type);
  if (root < 0 || root >= c->ranks) return kInvalidArgument;
  return collective(c, stream, kBroadcast, type, root, {source, bytes, target, bytes},
                    [=] { memcpy(target, c->shared->posts[root].data, bytes); });
}

API ncclAllGather(const void* source, void* target, size_t count, int type, Communicator* c,
                  void* stream) {
  const size_t bytes = count * width(type);
  return collective(c, stream, kAllGather, type, 0, {source, bytes, target, c->ranks * bytes}, [=] {
    for (int r = 0; r < c->ranks; r++) {
      memcpy(static_cast<char*>(target) + r * bytes, c->shared->posts[r].data, bytes);
    }
  });
}

}  // namespace emulator
