// Reads PTX text as words and punctuation.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel.h"

namespace emulator {

class Tokens {
 public:
  Tokens(std::string_view text, size_t offset) : text(text), end(offset) { next(); }

  // The next token, which is empty at the end of the text, and where it starts.
  std::string_view peek() const { return text.substr(start, end - start); }
  size_t offset() const { return start; }

  std::string_view next();
  bool accept(std::string_view token) { return peek() == token && (next(), true); }
  void expect(std::string_view token);
  // Takes every token up to the first such one, and that too.
  void skipPast(std::string_view token);
  void skipLine();

  // An integer, or the bits of a literal such as 0f3F800000.
  uint64_t number();

  // Throws, with the next token's line.
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  std::string_view text;
  size_t start = 0, end;
};

// Takes a name such as "f32".
std::optional<Type> typeNamed(std::string_view name);

// What follows the state space in `.shared .align 8 .b8 name[64]`.
struct Variable {
  std::string_view name;
  Type type;
  size_t alignment, bytes;

  explicit Variable(Tokens& tokens);
};

}  // namespace emulator
