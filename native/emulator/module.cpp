#include "module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "emulator.h"

namespace emulator {
namespace {

// A fatbin is this header, and then entries: PTX, or one GPU's machine code.
struct FatbinHeader {
  static constexpr uint32_t kMagic = 0xba55ed50;

  uint32_t magic;
  uint16_t version, headerBytes;
  uint64_t contentBytes;
};

struct EntryHeader {
  static constexpr uint16_t kPtx = 1;
  static constexpr uint64_t kLz4 = 0x2000, kZstd = 0x8000;  // nvcc 12 and 13 compress with these.

  uint16_t kind, version;
  uint32_t headerBytes;
  uint64_t contentBytes;
  uint32_t compressedBytes, unused[5];
  uint64_t flags, reserved, expandedBytes;
};

template <class F>
F* function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  if (!handle) throw Error{kInvalidImage, std::string("the emulator needs ") + library};
  return reinterpret_cast<F*>(dlsym(handle, name));
}

std::string expand(const EntryHeader& entry, const char* content) {
  if (!(entry.flags & (EntryHeader::kLz4 | EntryHeader::kZstd)))
    return {content, entry.contentBytes};
  std::string text(entry.expandedBytes, 0);
  const size_t bytes =
      entry.flags & EntryHeader::kZstd
          ? function<size_t(void*, size_t, const void*, size_t)>("libzstd.so.1", "ZSTD_decompress")(
                text.data(), text.size(), content, entry.compressedBytes)
          : function<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe")(
                content, text.data(), entry.compressedBytes, text.size());
  require(bytes == text.size(), kInvalidImage, "the fatbin's PTX is damaged");
  return text;
}

// With DESCENT_COVERAGE set to a folder, all processes mark the statements of one text in one file.
uint8_t* mapMarks(const std::string& text) {
  const size_t bytes = text.size() / Module::kCharactersPerMark + 1;
  const char* folder = getenv("DESCENT_COVERAGE");
  if (!folder) return static_cast<uint8_t*>(calloc(bytes, 1));
  const std::string path =
      std::string(folder) + "/" + std::to_string(std::hash<std::string>()(text));
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* marks = file < 0 || ftruncate(file, bytes)
                    ? MAP_FAILED
                    : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (marks == MAP_FAILED) throw Error{kInvalidValue, "cannot write the coverage to " + path};
  return static_cast<uint8_t*>(marks);
}

}  // namespace

std::string ptxOf(const char* image) {
  if (strncmp(image, reinterpret_cast<const char*>(&FatbinHeader::kMagic), 4) != 0) return image;
  FatbinHeader header;
  memcpy(&header, image, sizeof header);
  const char* at = image + header.headerBytes;
  for (const char* end = at + header.contentBytes; at < end;) {
    EntryHeader entry;
    memcpy(&entry, at, sizeof entry);
    if (entry.kind == EntryHeader::kPtx) return expand(entry, at + entry.headerBytes).c_str();
    at += entry.headerBytes + entry.contentBytes;
  }
  throw Error{kInvalidImage, "the fatbin has no PTX"};
}

Module::Module(const char* image) : text(ptxOf(image)) {
  Tokens tokens(text, 0);
  require(tokens.peek() == ".version", kInvalidImage, "the image is neither a fatbin nor PTX");
  while (!tokens.peek().empty()) {
    const std::string_view word = tokens.peek();
    if (word == ".version" || word == ".target" || word == ".address_size" || word == ".file") {
      tokens.skipLine();
    } else if (tokens.accept(".entry")) {
      readFunction(tokens, entries);
    } else if (tokens.accept(".func")) {
      readFunction(tokens, functions);
    } else if (tokens.accept(".shared")) {
      const Variable variable(tokens);
      sharedVariables.emplace(variable.name, variable);
      tokens.expect(";");
    } else if (tokens.accept(".global") || tokens.accept(".const")) {
      readGlobalVariable(tokens);
    } else if (!tokens.accept(".visible") && !tokens.accept(".extern") && !tokens.accept(".weak")) {
      tokens.fail("unknown directive " + std::string(word));
    }
  }
  marks = mapMarks(text);
}

void Module::readFunction(Tokens& tokens, std::map<std::string_view, size_t>& index) {
  const size_t start = tokens.offset();
  if (tokens.accept("(")) tokens.skipPast(")");
  const std::string_view name = tokens.next();
  int depth = 0;
  while (true) {
    const std::string_view token = tokens.next();
    if (token.empty()) tokens.fail(std::string(name) + " does not end");
    if (token == ";" && depth == 0) return;  // It was only declared.
    if (token == "{") depth++;
    if (token == "}" && --depth == 0) break;
  }
  if (!index.emplace(name, start).second) tokens.fail(std::string(name) + " is defined twice");
}

void Module::readGlobalVariable(Tokens& tokens) {
  const Variable variable(tokens);
  // Never freed, like the module.
  char* memory = new (std::align_val_t(variable.alignment)) char[variable.bytes]();
  globalVariables[variable.name] = {memory, variable.bytes};
  if (tokens.accept("=")) {
    const bool isList = tokens.accept("{");
    const size_t width = variable.type.bits / 8;
    for (size_t at = 0; at == 0 || (at < variable.bytes && tokens.accept(",")); at += width) {
      const uint64_t value = tokens.number();
      memcpy(memory + at, &value, width);
    }
    if (isList) tokens.expect("}");
  }
  tokens.expect(";");
}

const Kernel& Module::kernel(const std::string& name) {
  if (!decoded.contains(name)) {
    require(entries.contains(name), kNotFound, "named symbol not found");
    Kernel kernel{.module = this, .name = name, .marks = marks};
    decode(Tokens(text, entries[name]), kernel);
    decoded.emplace(name, std::move(kernel));
  }
  return decoded.at(name);
}

std::span<const char> Module::variableAt(const char* address) const {
  for (const auto& [name, memory] : globalVariables) {
    if (size_t(address - memory.data()) < memory.size()) return memory;
  }
  return {};
}

}  // namespace emulator
