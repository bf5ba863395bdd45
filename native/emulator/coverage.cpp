// Prints how much of some fatbins' PTX has run. Fails if a kernel was never launched, or has an
// instruction that the emulator does not know.
//   DESCENT_COVERAGE=FOLDER coverage FATBIN...     after tests that ran with the same variable
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>

#include "emulator.h"
#include "module.h"

using namespace emulator;

namespace {

struct Counts {
  size_t kernels = 0, launched = 0, instructions = 0, covered = 0;

  void add(const Counts& other) {
    kernels += other.kernels, launched += other.launched;
    instructions += other.instructions, covered += other.covered;
  }

  void print(const std::string& name) const {
    printf("%-16s %3zu of %3zu kernels, %5.1f%% of %6zu instructions\n", name.c_str(), launched,
           kernels, 100.0 * covered / instructions, instructions);
  }
};

Counts count(const std::filesystem::path& fatbin) {
  std::ifstream file(fatbin, std::ios::binary);
  Module module(std::string(std::istreambuf_iterator<char>(file), {}).c_str());
  Counts counts;
  std::set<uint32_t> seen;  // A function's statements count once, however often it is called.
  for (const auto& [name, offset] : module.entries) {
    const Kernel& kernel = module.kernel(std::string(name));
    const bool wasLaunched = kernel.marks[kernel.code[0].mark];
    if (!wasLaunched)
      printf("No test launches %s of %s.\n", kernel.name.c_str(), fatbin.stem().c_str());
    counts.add({1, wasLaunched});
    for (const Instruction& instruction : kernel.code) {
      if (seen.insert(instruction.mark).second)
        counts.add({0, 0, 1, kernel.marks[instruction.mark]});
    }
  }
  return counts;
}

}  // namespace

int main(int size, char** arguments) {
  Counts total;
  for (const std::filesystem::path fatbin : std::span(arguments + 1, size - 1)) {
    try {
      const Counts counts = count(fatbin);
      counts.print(fatbin.stem());
      total.add(counts);
    } catch (const Error& error) {
      fprintf(stderr, "%s: %s\n", fatbin.c_str(), error.message.c_str());
      return 1;
    }
  }
  total.print("All");
  return total.kernels == 0 || total.launched < total.kernels;
}
