// Devices, contexts, modules and launches, and the controls for tests.
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "emulator.h"
#include "module.h"
#include "threads.h"

namespace emulator {
namespace {

std::mutex lock;
bool initialized;
thread_local std::vector<intptr_t> contexts;  // A context is its device's ordinal plus one.
thread_local Error lastError;

void restoreSettings() {
  values.memoryLimit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  values.hostMemoryLimit = values.memoryLimit;
  values.driverVersion = 99000;
  values.devices = 1;
  values.mappingBytes = values.moduleError = values.orderSeed = values.tensorCoreTerms = 0;
  values.ncclHangs = 0;
}

void requireDevice(int device) {
  require(initialized, kNotInitialized, "cuInit has not been called");
  require(device >= 0 && device < values.devices, kInvalidDevice, "no such device");
}

void requireLaunchLimits(const Kernel& kernel, Extent grid, Extent block, size_t argumentBytes) {
  const uint64_t threads = block.count();
  require(grid.x - 1 < INT32_MAX && grid.y - 1 < 65535 && grid.z - 1 < 65535, kInvalidValue,
          "the grid is empty or too large");
  require(threads >= 1 && threads <= 1024 && block.z <= 64, kInvalidValue,
          "the block is empty or too large");
  require(threads <= kernel.maxThreads, kInvalidValue, "the block exceeds the launch bounds");
  if (argumentBytes != kernel.argumentBytes) {
    throw Error{kInvalidValue, kernel.name + " takes " + std::to_string(kernel.argumentBytes) +
                                   " bytes, not " + std::to_string(argumentBytes)};
  }
}

}  // namespace

Values values;
[[maybe_unused]] static const bool settingsRestored = (restoreSettings(), true);

int call(const Work& entry) {
  std::lock_guard<std::mutex> held(lock);
  try {
    entry();
    return 0;
  } catch (const Error& error) {
    lastError = error;
    return error.code;
  }
}

int callInContext(const Work& entry) {
  return call([&] {
    require(!contexts.empty(), kInvalidContext, "no context is current on this thread");
    entry();
  });
}

int currentDevice() { return contexts.back() - 1; }

API cuInit(unsigned) {
  return call([] {
    require(values.devices > 0, kNoDevice, "no CUDA-capable device is detected");
    initialized = true;
  });
}

API cuDriverGetVersion(int* version) {
  return call([&] { *version = values.driverVersion; });
}

API cuGetErrorString(int code, const char** text) {
  *text = code == lastError.code ? lastError.message.c_str() : "no details";
  return 0;
}

API cuDeviceGetCount(int* count) {
  return call([&] { requireDevice(0), *count = values.devices; });
}

API cuDeviceGet(int* device, int ordinal) {
  return call([&] { requireDevice(ordinal), *device = ordinal; });
}

API cuDeviceGetName(char* name, int length, int device) {
  return call([&] { requireDevice(device), snprintf(name, length, "CUDA emulator, not a GPU"); });
}

API cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call([&] {
    // Multiprocessors (few, so that grid-stride loops do loop), and the compute capability.
    static const std::map<int, int> attributes{{16, 4}, {75, 9}, {76, 0}};
    requireDevice(device);
    require(attributes.count(attribute), kInvalidValue, "the attribute is not emulated");
    *value = attributes.at(attribute);
  });
}

API cuDevicePrimaryCtxRetain(intptr_t* context, int device) {
  return call([&] { requireDevice(device), *context = device + 1; });
}

API cuCtxPushCurrent_v2(intptr_t context) {
  return call([&] {
    require(context != 0, kInvalidContext, "the context is null");
    contexts.push_back(context);
  });
}

API cuCtxPopCurrent_v2(intptr_t* context) {
  return callInContext([&] {
    if (context) *context = contexts.back();
    contexts.pop_back();
  });
}

API cuCtxGetCurrent(intptr_t* context) {
  *context = contexts.empty() ? 0 : contexts.back();
  return 0;
}

// Modules stay loaded until the process ends, as Descent leaves them.
API cuModuleLoadData(Module** module, const char* image) {
  return callInContext([&] {
    require(values.moduleError == 0, Code(values.moduleError), "the test refused the module");
    *module = new Module(image);
    values.moduleLoads++;
  });
}

API cuModuleGetFunction(const Kernel** function, Module* module, const char* name) {
  return callInContext([&] { *function = &module->kernel(name); });
}

API cuLaunchKernel(const Kernel* kernel, unsigned gridX, unsigned gridY, unsigned gridZ,
                   unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                   void* stream, void** parameters, void** extra) {
  return callInContext([&] {
    require(sharedBytes == 0, kInvalidValue, "dynamic shared memory is not emulated");
    require(!parameters && extra && extra[0] == (void*)1 && extra[2] == (void*)2 && !extra[4],
            kInvalidValue, "arguments must come as one buffer and its size");
    const Extent grid{gridX, gridY, gridZ}, block{blockX, blockY, blockZ};
    const size_t bytes = *static_cast<size_t*>(extra[3]);
    requireLaunchLimits(*kernel, grid, block, bytes);
    const char* first = static_cast<char*>(extra[1]);
    enqueueLaunch(stream, [=, arguments = std::vector<char>(first, first + bytes)] {
      runGrid(*kernel, grid, block, arguments.data(), values.orderSeed);
    });
  });
}

// Emulator.java reads and writes these in place, in the order of Values.
extern "C" EXPORTED int64_t* descent_emulator_values() { return &values.launches; }

API descent_emulator_restore_settings() { return call(restoreSettings); }

// Lets the device catch up, as it would in time, without the host having waited.
API descent_emulator_run() { return call(runAllStreams); }

}  // namespace emulator
