// Streams, events and graphs. Work runs as late as CUDA allows: when something waits for it.
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

// A GPU's queue is finite too, and far shorter.
constexpr size_t kMaxQueued = 1 << 16;

using Graph = std::vector<Work>;

struct Stream {
  std::deque<Work> queue;
  uint64_t taken = 0;
  std::optional<Graph> capture;
  bool invalidated = false;

  uint64_t end() const { return taken + queue.size(); }
};

struct Event {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
};

// Handles are never reused, so a stale one is always caught.
uintptr_t lastHandle = 0x1000;

template <class T>
struct Handles {
  std::map<void*, std::shared_ptr<T>> live;

  void* add(T value) {
    void* handle = reinterpret_cast<void*>(++lastHandle);
    live[handle] = std::make_shared<T>(std::move(value));
    values.liveHandles++;
    return handle;
  }

  const std::shared_ptr<T>& operator[](void* handle) {
    const auto found = live.find(handle);
    require(found != live.end(), kInvalidHandle, "invalid resource handle");
    return found->second;
  }

  void remove(void* handle) {
    (*this)[handle];
    live.erase(handle);
    values.liveHandles--;
  }
};

// The null handle is the legacy default stream. All others are non-blocking.
Handles<Stream> streams{{{nullptr, std::make_shared<Stream>()}}};
Handles<Event> events;
Handles<Graph> graphs;

// On a GPU a fault makes the context unusable. Here the next wait reports it, so later tests can
// run.
std::optional<Error> fault;
bool launchHasRun;

void attempt(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    if (!fault) fault = error;
  }
}

void runUntil(Stream& stream, uint64_t position) {
  while (stream.taken < position) {
    const Work work = std::move(stream.queue.front());
    stream.queue.pop_front();
    stream.taken++;
    attempt(work);
  }
}

void waitFor(const Work& run) {
  values.waits++;
  forbidDuringCapture("a wait");
  run();
  if (std::exchange(launchHasRun, false)) attempt(checkGuardZones);
  if (fault) throw *std::exchange(fault, std::nullopt);
}

}  // namespace

void enqueue(void* handle, Work work) {
  Stream& stream = *streams[handle];
  if (stream.capture) {
    require(!stream.invalidated, kCaptureInvalidated, "an earlier error ended the capture");
    stream.capture->push_back(std::move(work));
    return;
  }
  stream.queue.push_back(std::move(work));
  if (stream.queue.size() > kMaxQueued) runUntil(stream, stream.taken + 1);
}

void enqueueLaunch(void* stream, Work work) {
  enqueue(stream, [work = std::move(work)] { launchHasRun = true, work(); });
  values.launches++;
}

// Newest stream first, which exposes work that needed the default stream to have finished.
void runAllStreams() {
  for (auto it = streams.live.rbegin(); it != streams.live.rend(); ++it) {
    runUntil(*it->second, it->second->end());
  }
}

void waitForStream(void* handle) {
  Stream& stream = *streams[handle];
  waitFor([&] { runUntil(stream, stream.end()); });
}

void forbidDuringCapture(const char* what) {
  bool capturing = false;
  for (auto& [handle, stream] : streams.live) {
    if (stream->capture) capturing = stream->invalidated = true;
  }
  if (capturing) throw Error{kCaptureUnsupported, what + std::string(" during stream capture")};
}

API cuCtxSynchronize() {
  return callInContext([] { waitFor(runAllStreams); });
}

API cuStreamCreate(void** stream, unsigned flags) {
  return callInContext([&] {
    require(flags == 1, kInvalidValue, "only non-blocking streams are emulated");
    *stream = streams.add({});
  });
}

API cuStreamDestroy_v2(void* stream) {
  return callInContext([&] {
    require(stream, kInvalidHandle, "the default stream cannot be destroyed");
    runUntil(*streams[stream], streams[stream]->end());
    streams.remove(stream);
  });
}

API cuStreamSynchronize(void* stream) {
  return callInContext([&] { waitForStream(stream); });
}

API cuStreamWaitEvent(void* stream, void* handle, unsigned) {
  return callInContext([&] {
    const Event event = *events[handle];
    if (event.stream) enqueue(stream, [=] { runUntil(*event.stream, event.position); });
  });
}

API cuEventCreate(void** event, unsigned) {
  return callInContext([&] { *event = events.add({}); });
}

API cuEventDestroy_v2(void* event) {
  return callInContext([&] { events.remove(event); });
}

API cuEventRecord(void* event, void* stream) {
  return callInContext([&] {
    require(!streams[stream]->capture, kCaptureUnsupported, "captured events are not emulated");
    *events[event] = {streams[stream], streams[stream]->end()};
  });
}

API cuEventSynchronize(void* handle) {
  return callInContext([&] {
    const Event event = *events[handle];
    if (event.stream) waitFor([&] { runUntil(*event.stream, event.position); });
  });
}

// Always zero: the emulator's speed says nothing about a GPU's.
API cuEventElapsedTime(float* milliseconds, void* start, void* end) {
  return callInContext([&] {
    for (const Event& event : {*events[start], *events[end]}) {
      require(event.stream != nullptr, kInvalidHandle, "the event was never recorded");
      require(event.stream->taken >= event.position, kNotReady, "the event is not complete");
    }
    *milliseconds = 0;
  });
}

API cuStreamIsCapturing(void* handle, int* status) {
  return callInContext([&] {
    const Stream& stream = *streams[handle];
    *status = !stream.capture ? 0 : stream.invalidated ? 2 : 1;
  });
}

API cuStreamBeginCapture_v2(void* handle, int) {
  return callInContext([&] {
    Stream& stream = *streams[handle];
    require(handle, kCaptureUnsupported, "the default stream cannot be captured");
    require(!stream.capture, kIllegalState, "the stream is already capturing");
    stream.capture.emplace();
    stream.invalidated = false;
  });
}

API cuStreamEndCapture(void* handle, void** graph) {
  return callInContext([&] {
    Stream& stream = *streams[handle];
    require(stream.capture.has_value(), kIllegalState, "the stream is not capturing");
    Graph captured = *std::exchange(stream.capture, std::nullopt);
    *graph = nullptr;
    require(!stream.invalidated, kCaptureInvalidated, "an earlier error ended the capture");
    *graph = graphs.add(std::move(captured));
  });
}

API cuGraphInstantiateWithFlags(void** executable, void* graph, uint64_t) {
  return callInContext([&] { *executable = graphs.add(*graphs[graph]); });
}

API cuGraphLaunch(void* executable, void* stream) {
  return callInContext([&] {
    enqueueLaunch(stream, [graph = graphs[executable]] {
      for (const Work& work : *graph) work();
    });
  });
}

API cuGraphDestroy(void* graph) {
  return callInContext([&] { graphs.remove(graph); });
}

API cuGraphExecDestroy(void* executable) { return cuGraphDestroy(executable); }

}  // namespace emulator
