// What the parts of the emulated driver share.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#define EXPORTED __attribute__((visibility("default")))
#define API extern "C" EXPORTED int

namespace emulator {

// The values of CUresult.
enum Code {
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kInvalidPtx = 218,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kLaunchFailed = 719,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
};

struct Error {
  Code code;
  std::string message;
};

inline void require(bool condition, Code code, const char* message) {
  if (!condition) throw Error{code, message};
}

// What tests read and set, by name, through Emulator.java.
struct Values {
  int64_t launches, copies, waits, allocations, liveBytes, liveHostBytes, liveHandles, moduleLoads;
  int64_t memoryLimit, driverVersion, devices, mappingBytes, moduleError, hostMemoryLimit,
      orderSeed, tensorCoreTerms, ncclHangs;
};
extern EXPORTED Values values;

using Work = std::function<void()>;

// Runs an entry point under the one lock, and turns an Error into its code.
EXPORTED int call(const Work& entry);
// The same, for an entry point that needs a current context.
EXPORTED int callInContext(const Work& entry);
int currentDevice();

// Defers work until something waits for the stream, or records it if the stream is capturing.
EXPORTED void enqueue(void* stream, Work work);
// Defers work that computes, which counts as a launch and may overrun a buffer.
EXPORTED void enqueueLaunch(void* stream, Work work);
void waitForStream(void* stream);
void runAllStreams();
EXPORTED void forbidDuringCapture(const char* what);

EXPORTED void requireDeviceRange(const void* address, size_t bytes);
// Returns the allocation in or beside which an address lies, with its guard zones, or nothing.
std::span<const char> allocationWithGuards(const char* address);
void checkGuardZones();

}  // namespace emulator
