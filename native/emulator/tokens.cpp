#include "tokens.h"

#include <algorithm>
#include <charconv>

#include "emulator.h"

namespace emulator {
namespace {

bool isInWord(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.' || c == '%' || c == '$';
}

}  // namespace

std::string_view Tokens::next() {
  const std::string_view taken = peek();
  const auto after = [&](std::string_view closer, size_t from) {
    return std::min(text.find(closer, from), text.size() - closer.size()) + closer.size();
  };
  for (start = end; start < text.size();) {
    if (text[start] <= ' ') {
      start++;
    } else if (text[start] == '/' && text.substr(start, 2) == "//") {
      start = after("\n", start);
    } else if (text[start] == '/' && text.substr(start, 2) == "/*") {
      start = after("*/", start + 2);
    } else {
      break;
    }
  }
  for (end = start; end < text.size() && isInWord(text[end]);) end++;
  if (end == start && end < text.size()) end = text[start] == '"' ? after("\"", end + 1) : end + 1;
  return taken;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) fail("expected " + std::string(token) + " before " + std::string(peek()));
}

void Tokens::skipPast(std::string_view token) {
  while (!peek().empty() && peek() != token) next();
  expect(token);
}

void Tokens::skipLine() {
  end = std::min(text.find('\n', start), text.size());
  next();
}

uint64_t Tokens::number() {
  const bool isNegative = accept("-");
  std::string_view digits = peek();
  const bool isHex = digits.size() > 2 && digits[0] == '0' &&
                     std::string_view("xXfFdD").find(digits[1]) != digits.npos;
  if (isHex) digits.remove_prefix(2);
  if (digits.ends_with('U')) digits.remove_suffix(1);
  uint64_t value = 0;
  const int radix = isHex ? 16 : digits.starts_with('0') ? 8 : 10;
  const auto [last, error] = std::from_chars(digits.begin(), digits.end(), value, radix);
  if (error != std::errc() || last != digits.end()) fail("cannot read " + std::string(peek()));
  next();
  return isNegative ? -value : value;
}

void Tokens::fail(const std::string& problem) const {
  const size_t line = 1 + std::count(text.begin(), text.begin() + start, '\n');
  throw Error{kInvalidPtx, "line " + std::to_string(line) + " of the PTX: " + problem};
}

std::optional<Type> typeNamed(std::string_view name) {
  if (name == "pred") return Type{'p', 1};
  if (name.find_first_of("bsuf") != 0) return std::nullopt;
  for (const unsigned bits : {8, 16, 32, 64}) {
    if (name.substr(1) == std::to_string(bits)) return Type{name[0], bits};
  }
  return std::nullopt;
}

Variable::Variable(Tokens& tokens) {
  alignment = tokens.accept(".align") ? tokens.number() : 1;
  const auto found = tokens.peek().empty() ? std::nullopt : typeNamed(tokens.peek().substr(1));
  if (!found) tokens.fail("unknown type " + std::string(tokens.peek()));
  tokens.next();
  type = *found;
  bytes = type.bits / 8;
  alignment = std::max(alignment, bytes);
  name = tokens.next();
  while (tokens.accept("[")) {
    if (tokens.peek() == "]") tokens.fail("dynamic shared memory is not emulated");
    bytes *= tokens.number();
    tokens.expect("]");
  }
}

}  // namespace emulator
