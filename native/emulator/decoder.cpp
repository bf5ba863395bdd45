// Turns one kernel's statements into instructions. Calls are inlined, and a statement that does
// several things becomes several instructions.
#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>

#include "module.h"

namespace emulator {
namespace {

using std::string;
using std::string_view;
using Kind = Instruction::Kind;

constexpr Type kPredicate{'p', 1}, kB16{'b', 16}, kB32{'b', 32}, kB64{'b', 64};
constexpr size_t kMaxScopes = 100;  // Only recursion needs more.

struct Register {
  uint32_t row;
  unsigned bits;
};

// A variable's address within its space.
struct Symbol {
  Space space;
  uint64_t address;
};

// What is declared between two braces.
struct Scope {
  std::unordered_map<string_view, Register> registers;
  // `.reg .b32 %r<9>` declares %r0 to %r8, and each gets its row when it is first used.
  std::map<string_view, std::pair<Type, size_t>> families;
  std::map<string_view, Symbol> symbols;
  std::map<string_view, uint32_t> labels;
  std::map<string_view, std::vector<string_view>> branchTables;
  std::vector<std::pair<string_view, uint32_t>> unresolved;  // A label, and a branch to it.
};

// The words of an opcode such as ld.global.v4.f32, which are taken from the left.
struct Opcode {
  string_view rest;

  string_view peek() const { return rest.substr(0, rest.find('.')); }

  string_view next() {
    const string_view word = peek();
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    return word;
  }

  bool accept(std::initializer_list<string_view> words) {
    return std::ranges::count(words, peek()) && (next(), true);
  }

  Space space() {
    return accept({"global", "const"}) ? Space::kGlobal
           : accept({"param"})         ? Space::kArguments
           : accept({"shared"})        ? Space::kShared
           : accept({"local"})         ? Space::kLocal
                                       : Space::kGeneric;
  }
};

class Decoder {
 public:
  Decoder(Tokens definition, Kernel& kernel) : tokens(definition), kernel(kernel), scopes(1) {}

  void entry() {
    tokens.next();
    list([&] { tokens.expect(".param"), declare(Variable(tokens), Space::kArguments); });
    while (tokens.peek() != "{") {
      if (tokens.accept(".maxntid")) {
        for (kernel.maxThreads = tokens.number(); tokens.accept(",");) {
          kernel.maxThreads *= tokens.number();
        }
      } else {
        if (!tokens.accept(".maxnreg")) tokens.expect(".minnctapersm");
        tokens.number();
      }
    }
    block();
    emit({Kind::kExit});
    if (!scopes[0].unresolved.empty()) fail("no label ", scopes[0].unresolved[0].first);
  }

 private:
  // Declarations.

  template <class F>
  void list(F item) {
    tokens.expect("(");
    if (tokens.accept(")")) return;
    do item();
    while (tokens.accept(","));
    tokens.expect(")");
  }

  void block() {
    tokens.expect("{");
    if (scopes.size() > kMaxScopes) fail("recursion is not emulated");
    scopes.emplace_back();
    while (!tokens.accept("}")) {
      if (tokens.peek() == "{") {
        block();
      } else if (tokens.peek().starts_with('.')) {
        directive();
      } else {
        statement();
      }
    }
    closeScope();
  }

  void closeScope() {
    Scope closed = std::move(scopes.back());
    scopes.pop_back();
    for (const auto& [label, branch] : closed.unresolved) {
      if (closed.labels.contains(label)) {
        kernel.code[branch].target = closed.labels[label];
      } else {
        scopes.back().unresolved.emplace_back(label, branch);
      }
    }
  }

  void directive() {
    if (tokens.peek() == ".loc") return tokens.skipLine();
    if (tokens.accept(".pragma")) return tokens.skipPast(";");
    if (tokens.accept(".reg")) {
      const Variable first(tokens);
      declareRegister(first.name, first.type);
      while (tokens.accept(",")) declareRegister(tokens.next(), first.type);
    } else if (tokens.accept(".shared")) {
      declare(Variable(tokens), Space::kShared);
    } else if (tokens.accept(".local") || tokens.accept(".param")) {
      declare(Variable(tokens), Space::kLocal);  // A call's parameters are each thread's own.
    } else {
      fail("unknown directive ", tokens.peek());
    }
    tokens.expect(";");
  }

  void declareRegister(string_view name, Type type) {
    bool isNew;
    if (tokens.accept("<")) {
      isNew = scopes.back().families.try_emplace(name, type, tokens.number()).second;
      tokens.expect(">");
    } else {
      isNew = scopes.back().registers.try_emplace(name, newRows(type), type.bits).second;
    }
    if (!isNew) fail("a second declaration of ", name);
  }

  Symbol place(const Variable& variable, Space space) {
    auto [used, limit] = space == Space::kShared ? std::pair{&kernel.sharedBytes, kMaxSharedBytes}
                         : space == Space::kLocal
                             ? std::pair{&kernel.localBytes, kMaxLocalBytes}
                             : std::pair{&kernel.argumentBytes, kMaxArgumentBytes};
    const size_t start = (*used + variable.alignment - 1) / variable.alignment * variable.alignment;
    *used = start + variable.bytes;
    if (*used > limit) fail("there is no room for ", variable.name);
    return {space, start};
  }

  void declare(const Variable& variable, Space space) {
    scopes.back().symbols[variable.name] = place(variable, space);
  }

  // Operands.

  uint32_t newRows(Type type) { return std::exchange(kernel.rows, kernel.rows + type.rows()); }

  uint32_t literal(uint64_t value) {
    const auto [found, isNew] = literalRows.try_emplace(value, kernel.rows);
    if (isNew) {
      kernel.literals.emplace_back(newRows(kB32), value);
      kernel.literals.emplace_back(newRows(kB32), value >> 32);
    }
    return found->second;
  }

  std::optional<Register> findRegister(string_view name) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      const auto known = scope->registers.find(name);
      if (known != scope->registers.end()) return known->second;
      const auto family = scope->families.find(name.substr(0, digits));
      if (family == scope->families.end() || digits == name.size()) continue;
      const auto [type, count] = family->second;
      if (Tokens(name, digits).number() >= count) continue;
      return scope->registers[name] = {newRows(type), type.bits};
    }
    static const std::map<string_view, uint32_t> vectors{{"%tid.", kThreadIndex},
                                                         {"%ntid.", kBlockSize},
                                                         {"%ctaid.", kBlockIndex},
                                                         {"%nctaid.", kGridSize}};
    const auto vector = vectors.find(name.substr(0, name.size() - 1));
    if (vector != vectors.end() && name.back() >= 'x' && name.back() <= 'z') {
      return Register{vector->second + (name.back() - 'x'), 32};
    }
    if (name == "%laneid") return Register{kLaneIndex, 32};
    return std::nullopt;
  }

  Symbol symbol() {
    const string_view name = tokens.next();
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      if (scope->symbols.contains(name)) return scope->symbols[name];
    }
    const Module& module = *kernel.module;
    if (module.sharedVariables.contains(name)) {
      return scopes[0].symbols[name] = place(module.sharedVariables.at(name), Space::kShared);
    }
    if (!module.globalVariables.contains(name)) fail("nothing declares ", name);
    return {Space::kGlobal, uintptr_t(module.globalVariables.at(name).data())};
  }

  // Only ld, st and cvt may name a register that is wider than their type.
  Register takeRegister(Type type, bool mayBeWider = false) {
    const string_view name = tokens.peek();
    const std::optional<Register> found = findRegister(name);
    if (!found) fail("nothing declares ", name);
    if (found->bits < type.bits || (found->bits > type.bits && !mayBeWider)) {
      fail("the instruction's type does not fit ", name);
    }
    tokens.next();
    return *found;
  }

  uint32_t destination(Type type) {
    return tokens.accept("_") ? newRows(type) : takeRegister(type).row;
  }

  uint32_t source(Type type, bool mayBeWider = false) {
    if (tokens.accept("!")) return temporary("not.pred", {source(kPredicate)});
    const string_view word = tokens.peek();
    if (word.find_first_of("-0123456789") == 0) {
      const unsigned floatBits = word.starts_with("0f") || word.starts_with("0F")   ? 32
                                 : word.starts_with("0d") || word.starts_with("0D") ? 64
                                                                                    : 0;
      if (floatBits ? floatBits != type.bits : type.kind == 'f') {
        fail("the instruction's type does not fit ", word);
      }
      const uint64_t value = tokens.number();
      return literal(type.kind == 'p' ? value != 0 : value);
    }
    if (word.starts_with('%') || findRegister(word)) return takeRegister(type, mayBeWider).row;
    return literal(tokens.accept("WARP_SZ") ? kLanes : symbol().address);
  }

  uint32_t nextSource(Type type, bool mayBeWider = false) {
    tokens.expect(",");
    return source(type, mayBeWider);
  }

  Address address(Space space) {
    tokens.expect("[");
    Address result{kZero, true, space, 0};
    if (const std::optional<Register> base = findRegister(tokens.peek())) {
      result.is64Bit = base->bits == 64;
      result.row = takeRegister(kB32, true).row;
    } else {
      const Symbol variable = symbol();
      result.space = variable.space;
      result.offset = variable.address;
    }
    if (tokens.accept("+") || tokens.peek() == "-") result.offset += tokens.number();
    tokens.expect("]");
    return result;
  }

  // Instructions.

  [[noreturn]] void fail(const char* problem, string_view what = {}) const {
    tokens.fail(problem + string(what));
  }

  [[noreturn]] void unknown() const { fail("the emulator does not know the instruction ", opcode); }

  const Operation& operation(const string& name) const {
    const Operation* found = findOperation(name);
    if (!found) unknown();
    return *found;
  }

  Type lastType(const Opcode& words) const {
    const std::optional<Type> type = typeNamed(words.rest);
    if (!type) unknown();
    return *type;
  }

  void emit(Instruction instruction) {
    instruction.guard = guard;
    instruction.skipsIf = skipsIf;
    instruction.mark = mark;
    kernel.code.push_back(instruction);
  }

  using Rows = std::array<uint32_t, 4>;

  uint32_t compute(const string& name, uint32_t result, Rows rows) {
    const Operation& found = operation(name);
    emit({.kind = Kind::kCompute,
          .resultRows = uint8_t(found.result.rows()),
          .result = result,
          .operands = {rows[0], rows[1], rows[2], rows[3]},
          .compute = found.compute});
    return result;
  }

  uint32_t temporary(const string& name, Rows rows) {
    return compute(name, newRows(operation(name).result), rows);
  }

  void branch(string_view label) {
    scopes.back().unresolved.emplace_back(label, kernel.code.size());
    emit({Kind::kBranch});
  }

  void statement() {
    mark = tokens.offset() / Module::kCharactersPerMark;
    const bool isGuarded = tokens.accept("@");
    skipsIf = !isGuarded || tokens.accept("!");
    guard = isGuarded ? takeRegister(kPredicate).row : kZero;
    opcode = tokens.next();
    if (tokens.accept(":")) return label(opcode);
    Opcode words{opcode};
    const string_view name = words.next();
    if (name == "ld" || name == "st") {
      loadOrStore(name == "ld", words);
    } else if (name == "atom" || name == "red") {
      atomic(name == "atom", words);
    } else if (name == "cvta") {
      convertAddress(words);
    } else if (name == "bar" || name == "barrier") {
      barrier(words);
    } else if (name == "shfl" && words.accept({"sync"})) {
      shuffle(words);
    } else if (name == "vote" && words.accept({"sync"})) {
      vote(words);
    } else if (opcode == "call" || opcode == "call.uni") {
      call();
    } else if (opcode == "bra" || opcode == "bra.uni") {
      branch(tokens.next());
    } else if (opcode == "brx.idx") {
      branchByIndex();
    } else if (opcode == "ret" && depth > 0) {
      branch(kReturn);
    } else if (opcode == "ret" || opcode == "exit") {
      emit({Kind::kExit});
    } else if (opcode == "trap") {
      emit({Kind::kTrap});
    } else if (opcode == "membar.gl" || opcode == "membar.sys") {
      emit({Kind::kFence});
    } else if ((opcode == "mov.b32" || opcode == "mov.b64") && hasBraces()) {
      moveHalves(opcode == "mov.b64");
    } else {
      arithmetic(name == "cvt");
    }
    tokens.expect(";");
  }

  void label(string_view name) {
    if (!tokens.accept(".branchtargets")) {
      if (!scopes.back().labels.emplace(name, kernel.code.size()).second) fail("a second ", name);
      return;
    }
    do scopes.back().branchTables[name].push_back(tokens.next());
    while (tokens.accept(","));
    tokens.expect(";");
  }

  void arithmetic(bool converts) {
    const Operation& found = operation(string(opcode));
    const uint32_t result = destination(found.result);
    Rows rows{};
    for (size_t i = 0; i < found.operands.size(); i++)
      rows[i] = nextSource(found.operands[i], converts);
    compute(string(opcode), result, rows);
  }

  bool hasBraces() const {
    Tokens ahead = tokens;
    return ahead.next() == "{" || (ahead.accept(",") && ahead.peek() == "{");
  }

  // `mov whole, {low, high}` or `mov {low, high}, whole`.
  void moveHalves(bool is64Bit) {
    const Type whole = is64Bit ? kB64 : kB32, half = is64Bit ? kB32 : kB16;
    if (tokens.accept("{")) {
      const uint32_t low = destination(half), high = (tokens.expect(","), destination(half));
      const uint32_t from = (tokens.expect("}"), nextSource(whole));
      compute("mov.b32", low, {from});
      is64Bit ? compute("mov.b32", high, {from + 1})
              : compute("shr.u32", high, {from, literal(16)});
      return;
    }
    const uint32_t to = destination(whole);
    tokens.expect(","), tokens.expect("{");
    const uint32_t low = source(half), high = nextSource(half);
    tokens.expect("}");
    if (is64Bit) {
      compute("mov.b32", to, {low}), compute("mov.b32", to + 1, {high});
    } else {
      compute("prmt.b32", to, {low, high, literal(0x5410)});
    }
  }

  void loadOrStore(bool loads, Opcode words) {
    Instruction access{loads ? Kind::kLoad : Kind::kStore};
    access.isVolatile = words.accept({"volatile"});
    const Space space = words.space();
    while (words.accept({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"}))
      continue;  // Cache hints.
    access.count = words.accept({"v2"}) ? 2 : words.accept({"v4"}) ? 4 : 1;
    access.element = lastType(words);
    if (access.element.kind == 'p' || access.element.bits * access.count > 128) unknown();
    if (!loads) access.address = address(space), tokens.expect(",");
    if (access.count > 1) tokens.expect("{");
    for (unsigned i = 0; i < access.count; i++) {
      if (i > 0) tokens.expect(",");
      if (loads) {
        const Register to = takeRegister(access.element, true);
        access.operands[i] = to.row;
        access.resultRows = to.bits == 64 ? 2 : 1;
      } else {
        access.operands[i] = source(access.element, true);
      }
    }
    if (access.count > 1) tokens.expect("}");
    if (loads) tokens.expect(","), access.address = address(space);
    emit(access);
  }

  // Floating-point atomics are left out, since they make results depend on timing.
  void atomic(bool returnsOld, Opcode words) {
    Space space = words.space();
    if (words.accept({"gpu", "sys"}) && space == Space::kGeneric) space = words.space();
    const string name(words.rest);
    const bool isOrdinary = words.accept({"add", "min", "max", "and", "or", "xor"});
    const Operation& found = operation(isOrdinary ? name : "atom " + name);
    Instruction access{.kind = Kind::kAtomic, .resultRows = uint8_t(found.result.rows())};
    access.compute = found.compute;
    access.element = found.result;
    // Not the destination itself, which may also be a source.
    access.operands[0] = newRows(found.result);
    const uint32_t old = returnsOld ? destination(found.result) : 0;
    if (returnsOld) tokens.expect(",");
    access.address = address(space);
    for (size_t i = 1; i < found.operands.size(); i++)
      access.operands[i] = nextSource(found.result);
    emit(access);
    if (returnsOld) compute("mov.b" + std::to_string(found.result.bits), old, {access.operands[0]});
  }

  void convertAddress(Opcode words) {
    const bool leavesGeneric = words.accept({"to"});
    const Space space = words.space();
    if (space == Space::kGeneric || words.rest != "u64") unknown();
    const uint32_t result = destination(kB64);
    compute(leavesGeneric ? "sub.u64" : "add.u64", result, {nextSource(kB64), baseOf(space)});
  }

  void barrier(Opcode words) {
    if (words.rest == "warp.sync")
      return emit({.kind = Kind::kWarpBarrier, .operands = {source(kB32)}});
    if (words.rest == "sync") {
      tokens.expect("0");
      return emit({.kind = Kind::kBarrier, .result = newRows(kB32)});
    }
    const bool counts = words.rest == "red.popc.u32", needsAll = words.rest == "red.and.pred";
    if (!counts && !needsAll && words.rest != "red.or.pred") unknown();
    const uint32_t result = destination(counts ? kB32 : kPredicate);
    tokens.expect(","), tokens.expect("0");
    reduce({.kind = Kind::kBarrier}, 0, nextSource(kPredicate), counts, needsAll, result);
  }

  void vote(Opcode words) {
    const bool isBallot = words.rest == "ballot.b32", needsAll = words.rest == "all.pred";
    if (!isBallot && !needsAll && words.rest != "any.pred") unknown();
    const uint32_t result = destination(isBallot ? kB32 : kPredicate);
    const uint32_t predicate = nextSource(kPredicate);
    reduce({.kind = Kind::kBallot, .operands = {nextSource(kB32)}}, 1, predicate, isBallot,
           needsAll, result);
  }

  // Has `gather` collect a predicate, as its operand `place`. The result is what it collects, or
  // else whether the predicate holds in any thread or in all.
  void reduce(Instruction gather, int place, uint32_t predicate, bool keepsTotal, bool needsAll,
              uint32_t result) {
    gather.operands[place] = needsAll ? temporary("not.pred", {predicate}) : predicate;
    gather.result = keepsTotal ? result : newRows(kB32);
    emit(gather);
    if (!keepsTotal)
      compute(needsAll ? "setp.eq.u32" : "setp.ne.u32", result, {gather.result, kZero});
  }

  void shuffle(Opcode words) {
    const string mode(words.next());
    if (words.rest != "b32") unknown();
    const uint32_t result = destination(kB32);
    const uint32_t isInRange = tokens.accept("|") ? destination(kPredicate) : newRows(kPredicate);
    const uint32_t value = nextSource(kB32), b = nextSource(kB32), c = nextSource(kB32);
    const uint32_t lane = temporary("lane " + mode, {kLaneIndex, b, c});
    emit({.kind = Kind::kShuffle, .result = result, .operands = {nextSource(kB32), value, lane}});
    compute("mov.pred", isInRange, {lane + 1});
  }

  void branchByIndex() {
    if (guard != kZero) unknown();
    const uint32_t index = source(kB32);
    tokens.expect(",");
    uint64_t choice = 0;
    for (const string_view label : scopes.back().branchTables[tokens.next()]) {
      guard = temporary("setp.eq.u32", {index, literal(choice++)}), skipsIf = false;
      branch(label);
      guard = kZero, skipsIf = true;
    }
    emit({Kind::kTrap});
  }

  // Decodes the callee in place, with its parameters' names standing for the caller's.
  void call() {
    if (guard != kZero) unknown();
    std::deque<Symbol> passed;
    const auto pass = [&] { passed.push_back(symbol()); };
    if (tokens.peek() == "(") list(pass), tokens.expect(",");
    const string_view name = tokens.next();
    if (tokens.accept(",")) list(pass);
    if (!kernel.module->functions.contains(name)) fail("nothing defines ", name);

    const Tokens caller =
        std::exchange(tokens, {kernel.module->text, kernel.module->functions.at(name)});
    scopes.emplace_back();
    const auto receive = [&] {
      if (passed.empty()) fail("too few arguments for ", name);
      tokens.expect(".param");
      scopes.back().symbols[Variable(tokens).name] = passed.front();
      passed.pop_front();
    };
    if (tokens.peek() == "(") list(receive);
    tokens.next();
    if (tokens.peek() == "(") list(receive);
    depth++;
    block();
    depth--;
    scopes.back().labels[kReturn] = kernel.code.size();
    closeScope();
    tokens = caller;
  }

  static constexpr string_view kReturn = "the caller";

  Tokens tokens;
  Kernel& kernel;
  std::deque<Scope> scopes;
  std::map<uint64_t, uint32_t> literalRows{{0, kZero}};
  int depth = 0;  // Of calls.

  // Of the statement that is being decoded.
  string_view opcode;
  uint32_t guard = kZero, mark = 0;
  bool skipsIf = true;
};

}  // namespace

void decode(Tokens definition, Kernel& kernel) { Decoder(definition, kernel).entry(); }

}  // namespace emulator
