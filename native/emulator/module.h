// The PTX that the driver was given. Each kernel is decoded when it is first asked for.
#pragma once

#include <map>
#include <span>

#include "tokens.h"

namespace emulator {

// Returns the PTX of a fatbin, or the image itself if that is text.
std::string ptxOf(const char* image);

class Module {
 public:
  // No two statements start within so many characters, so each has a mark of its own.
  static constexpr size_t kCharactersPerMark = 4;

  explicit Module(const char* image);
  Module(const Module&) = delete;

  const Kernel& kernel(const std::string& name);

  // Returns the .global or .const variable that holds an address, or nothing.
  std::span<const char> variableAt(const char* address) const;

  const std::string text;
  // Where each definition goes on after .entry or .func.
  std::map<std::string_view, size_t> entries, functions;
  std::map<std::string_view, Variable> sharedVariables;
  std::map<std::string_view, std::span<char>> globalVariables;

 private:
  void readFunction(Tokens& tokens, std::map<std::string_view, size_t>& index);
  void readGlobalVariable(Tokens& tokens);

  std::map<std::string, Kernel> decoded;
  uint8_t* marks;
};

// Fills in a kernel from its definition, or throws at the first statement that is not emulated.
void decode(Tokens definition, Kernel& kernel);

}  // namespace emulator
