// The PTX instructions that compute a value, each under its whole opcode. An opcode with any other
// modifier is unknown, and so an error. That includes add.f32 and mul.f32 without .rn, which the
// driver's compiler may fuse.
#include <immintrin.h>

#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>
#include <type_traits>
#include <unordered_map>

#include "kernel.h"

namespace emulator {
namespace {

using std::string;

enum Predicate : uint32_t {};
enum Half : uint16_t {};

template <class T>
constexpr Type kType = {std::is_same_v<T, Predicate>                             ? 'p'
                        : std::is_floating_point_v<T> || std::is_same_v<T, Half> ? 'f'
                        : std::is_signed_v<T>                                    ? 's'
                                                                                 : 'u',
                        std::is_same_v<T, Predicate> ? 1 : 8 * unsigned(sizeof(T))};

template <class T>
string suffix(char kind = kType<T>.kind) {
  return string{'.', kind} + std::to_string(kType<T>.bits);
}

template <class T>
T read(const Row* row, unsigned lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(uint64_t{row[1].lanes[lane]} << 32 | row[0].lanes[lane]);
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<T>(row->lanes[lane]);
  } else {
    return T(row->lanes[lane]);
  }
}

template <class T>
void write(Row* row, unsigned lane, T value) {
  if constexpr (sizeof(T) == 8) {
    row[0].lanes[lane] = std::bit_cast<uint64_t>(value);
    row[1].lanes[lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (std::is_same_v<T, float>) {
    // A GPU's fp32 arithmetic gives only this one NaN.
    row->lanes[lane] = value != value ? 0x7fffffff : std::bit_cast<uint32_t>(value);
  } else {
    row->lanes[lane] = uint32_t(value);
  }
}

template <class F, class R, class... A>
struct LaneWise {
  static void compute(Row* result, const Row* registers, const uint32_t* operands) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      const Row* const rows[] = {registers + operands[I]...};
#pragma GCC ivdep
      for (unsigned lane = 0; lane < kLanes; lane++) {
        write(result, lane, R(F{}(read<A>(rows[I], lane)...)));
      }
    }(std::index_sequence_for<A...>{});
  }

  template <int kRounding>
  static void round(Row* result, const Row* registers, const uint32_t* operands) {
    const volatile Compute unknownToTheCompiler = compute;
    fesetround(kRounding);
    unknownToTheCompiler(result, registers, operands);
    fesetround(FE_TONEAREST);
  }
};

using Table = std::unordered_map<string, Operation>;
Table table;

[[gnu::noinline]] void add(const string& name, const string& types, Compute compute, Type result,
                           std::initializer_list<Type> operands) {
  table[name + types] = {compute, result, operands};
}

// Defines the opcode name + types, which takes an A... and gives an R.
template <class R, class... A, class F>
void define(const char* name, const string& types, F) {
  add(name, types, LaneWise<F, R, A...>::compute, kType<R>, {kType<A>...});
}

// The same in each of the four rounding modes.
template <class R, class... A, class F>
void defineRounded(const char* name, const string& types, F) {
  using L = LaneWise<F, R, A...>;
  const std::pair<const char*, Compute> modes[] = {{".rn", L::compute},
                                                   {".rz", L::template round<FE_TOWARDZERO>},
                                                   {".rm", L::template round<FE_DOWNWARD>},
                                                   {".rp", L::template round<FE_UPWARD>}};
  for (const auto& [mode, compute] : modes) {
    add(string(name) + mode, types, compute, kType<R>, {kType<A>...});
  }
}

template <class T>
void defineComparisons(const string& t) {
  define<Predicate, T, T>("setp.eq", t, [](T a, T b) { return a == b; });
  define<Predicate, T, T>("setp.ne", t, [](T a, T b) { return (a < b) | (a > b); });
  define<Predicate, T, T>("setp.lt", t, [](T a, T b) { return a < b; });
  define<Predicate, T, T>("setp.le", t, [](T a, T b) { return a <= b; });
  define<Predicate, T, T>("setp.gt", t, [](T a, T b) { return a > b; });
  define<Predicate, T, T>("setp.ge", t, [](T a, T b) { return a >= b; });
}

// Moving and selecting copy the bits, whatever their type.
template <class T>
void defineMoves(Type type, const string& t) {
  const auto move = [](T a) { return a; };
  const auto select = [](T a, T b, Predicate p) { return p ? a : b; };
  add("mov", t, LaneWise<decltype(move), T, T>::compute, type, {type});
  add("selp", t, LaneWise<decltype(select), T, T, T, Predicate>::compute, type,
      {type, type, kType<Predicate>});
}

template <class T>
void defineBits() {
  static constexpr unsigned kBits = kType<T>.bits;
  const string t = suffix<T>('b');
  for (const char kind : {'b', 's', 'u', 'f'}) defineMoves<T>({kind, kBits}, suffix<T>(kind));
  define<T, T, T>("and", t, [](T a, T b) { return a & b; });
  define<T, T, T>("or", t, [](T a, T b) { return a | b; });
  define<T, T, T>("xor", t, [](T a, T b) { return a ^ b; });
  define<T, T>("not", t, [](T a) { return ~a; });
  define<T, T, uint32_t>("shl", t, [](T a, uint32_t n) { return n < kBits ? a << n : 0; });
  define<uint32_t, T>("popc", t, [](T a) { return std::popcount(a); });
  define<uint32_t, T>("clz", t, [](T a) { return std::countl_zero(a); });
  define<T, T, T, uint32_t, uint32_t>("bfi", t, [](T field, T into, uint32_t at, uint32_t bits) {
    at &= 0xff, bits &= 0xff;
    const T mask = at >= kBits ? 0 : T(bits >= kBits ? ~T{0} : (T{1} << bits) - 1) << at;
    return (into & ~mask) | (field << at % kBits & mask);
  });
  for (const char* name : {"shr", "setp.eq", "setp.ne"})
    table[name + t] = table[name + suffix<T>()];
}

// Signed overflow wraps, by -fwrapv. A lane that takes no part computes too, so no division traps.
template <class T, class Wide>
void defineIntegers() {
  static constexpr unsigned kBits = kType<T>.bits;
  constexpr bool kSigned = std::is_signed_v<T>;
  const string t = suffix<T>();
  defineComparisons<T>(t);
  define<T, T, T>("add", t, [](T a, T b) { return a + b; });
  define<T, T, T>("sub", t, [](T a, T b) { return a - b; });
  define<T, T, T>("min", t, [](T a, T b) { return a < b ? a : b; });
  define<T, T, T>("max", t, [](T a, T b) { return a > b ? a : b; });
  define<T, T, T>("mul.lo", t, [](T a, T b) { return a * b; });
  define<T, T, T>("mul.hi", t, [](T a, T b) { return Wide(a) * b >> kBits; });
  define<T, T, T, T>("mad.lo", t, [](T a, T b, T c) { return a * b + c; });
  define<T, T, T>("div", t, [](T a, T b) { return !b ? -1 : kSigned && b == T(-1) ? -a : a / b; });
  define<T, T, T>("rem", t, [](T a, T b) { return !b ? -1 : kSigned && b == T(-1) ? 0 : a % b; });
  define<T, T, uint32_t>("shr", t, [](T a, uint32_t n) {
    return n < kBits ? a >> n : kSigned ? a >> (kBits - 1) : 0;
  });
  define<T, T, uint32_t, uint32_t>("bfe", t, [](T a, uint32_t at, uint32_t bits) {
    at &= 0xff, bits = std::min(bits & 0xff, kBits);
    return bits == 0 ? 0 : T(T(Wide(a) >> std::min(at, kBits)) << (kBits - bits)) >> (kBits - bits);
  });
  if constexpr (kBits < 64) {
    define<Wide, T, T>("mul.wide", t, [](T a, T b) { return Wide(a) * b; });
    define<Wide, T, T, Wide>("mad.wide", t, [](T a, T b, Wide c) { return Wide(a) * b + c; });
  }
  if constexpr (kSigned) {
    define<T, T>("neg", t, [](T a) { return -a; });
    define<T, T>("abs", t, [](T a) { return a < 0 ? -a : a; });
  }
}

template <class T>
void defineFloats() {
  const string t = suffix<T>();
  defineComparisons<T>(t);
  // Each of these is true if an operand is NaN.
  define<Predicate, T, T>("setp.equ", t, [](T a, T b) { return !((a < b) | (a > b)); });
  define<Predicate, T, T>("setp.neu", t, [](T a, T b) { return a != b; });
  define<Predicate, T, T>("setp.ltu", t, [](T a, T b) { return !(a >= b); });
  define<Predicate, T, T>("setp.leu", t, [](T a, T b) { return !(a > b); });
  define<Predicate, T, T>("setp.gtu", t, [](T a, T b) { return !(a <= b); });
  define<Predicate, T, T>("setp.geu", t, [](T a, T b) { return !(a < b); });
  define<Predicate, T, T>("setp.nan", t, [](T a, T b) { return std::isunordered(a, b); });
  define<Predicate, T, T>("setp.num", t, [](T a, T b) { return !std::isunordered(a, b); });
  define<Predicate, T>("testp.finite", t, [](T a) { return std::isfinite(a); });
  defineRounded<T, T, T>("add", t, [](T a, T b) { return a + b; });
  defineRounded<T, T, T>("sub", t, [](T a, T b) { return a - b; });
  defineRounded<T, T, T>("mul", t, [](T a, T b) { return a * b; });
  defineRounded<T, T, T>("div", t, [](T a, T b) { return a / b; });
  defineRounded<T, T, T, T>("fma", t, [](T a, T b, T c) { return std::fma(a, b, c); });
  defineRounded<T, T>("rcp", t, [](T a) { return 1 / a; });
  defineRounded<T, T>("sqrt", t, [](T a) { return std::sqrt(a); });
  define<T, T>("neg", t, [](T a) { return -a; });
  define<T, T>("abs", t, [](T a) { return std::abs(a); });
  define<T, T, T>("copysign", t, [](T sign, T a) { return std::copysign(a, sign); });
  // These ignore NaN, and put -0 below +0.
  define<T, T, T>("min", t, [](T a, T b) {
    return (a != a) | (b < a) | ((b == a) & (std::copysign(T{1}, b) < 0)) ? b : a;
  });
  define<T, T, T>("max", t, [](T a, T b) {
    return (a != a) | (b > a) | ((b == a) & (std::copysign(T{1}, a) < 0)) ? b : a;
  });
  define<T, T>("cvt.sat", t + t, [](T a) { return a > 1 ? 1 : a > 0 ? a : 0; });
}

// Converts a whole number. NaN gives 0, except that 64 bits on either side give the sign bit alone.
template <class To, class From>
To saturate(From a) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    return a;
  } else if (a != a) {
    return sizeof(To) == 8 || sizeof(From) == 8 ? To(uint64_t{1} << (kType<To>.bits - 1)) : 0;
  } else {
    return a <= From(Limits::min())   ? Limits::min()
           : a >= From(Limits::max()) ? Limits::max()
                                      : To(a);
  }
}

template <class To, class From>
void defineConversion() {
  const string t = suffix<To>() + suffix<From>();
  constexpr bool kToFloat = std::is_floating_point_v<To>,
                 kFromFloat = std::is_floating_point_v<From>;
  if constexpr (kFromFloat && (!kToFloat || std::is_same_v<To, From>)) {
    define<To, From>("cvt.rni", t, [](From a) { return saturate<To>(std::nearbyint(a)); });
    define<To, From>("cvt.rzi", t, [](From a) { return saturate<To>(std::trunc(a)); });
    define<To, From>("cvt.rmi", t, [](From a) { return saturate<To>(std::floor(a)); });
    define<To, From>("cvt.rpi", t, [](From a) { return saturate<To>(std::ceil(a)); });
  } else if constexpr (kToFloat && (!kFromFloat || sizeof(To) < sizeof(From))) {
    defineRounded<To, From>("cvt", t, [](From a) { return To(a); });
  } else {
    define<To, From>("cvt", t, [](From a) { return To(a); });
  }
}

template <class To>
void defineConversionsTo() {
  []<class... From>(From...) { (defineConversion<To, From>(), ...); }(
      int16_t{}, uint16_t{}, int32_t{}, uint32_t{}, int64_t{}, uint64_t{}, float{}, double{});
}

void defineConversions() {
  []<class... To>(To...) { (defineConversionsTo<To>(), ...); }(int32_t{}, uint32_t{}, int64_t{},
                                                               uint64_t{}, float{}, double{});
  defineConversion<uint16_t, uint32_t>();
  defineConversion<uint16_t, uint64_t>();
  defineConversion<int16_t, int8_t>();
  defineConversion<int32_t, int8_t>();
  defineConversion<uint32_t, uint8_t>();
  define<float, Half>("cvt.f32.f16", "", [](Half a) { return _cvtsh_ss(a); });
  define<Half, float>("cvt.rn.f16.f32", "", [](float a) {
    return a != a ? 0x7fff : _cvtss_sh(a, _MM_FROUND_TO_NEAREST_INT);
  });
}

float flush(float a) { return std::abs(a) < std::numeric_limits<float>::min() ? a * 0 : a; }

double upperHalf(double a) { return std::bit_cast<double>(std::bit_cast<uint64_t>(a) >> 32 << 32); }

// Only CUDA's own exp, log and pow use these. A GPU's results may differ in the last bits.
void defineApproximations() {
  define<float, float>("ex2.approx.ftz.f32", "", [](float a) { return flush(exp2f(flush(a))); });
  define<float, float>("lg2.approx.ftz.f32", "", [](float a) { return log2f(flush(a)); });
  define<float, float>("rcp.approx.ftz.f32", "", [](float a) { return flush(1 / flush(a)); });
  define<double, double>("rcp.approx.ftz.f64", "",
                         [](double a) { return upperHalf(1 / upperHalf(a)); });
}

// Gives the lane that a shuffle reads and, in the upper half, whether that was within its segment.
template <int kDirection, class Source>
void defineShuffle(const char* name, Source) {
  define<uint64_t, int, int, int>(name, "", [](int lane, int b, int c) {
    const int segment = c >> 8 & 31, first = lane & segment, bound = first | (c & 31 & ~segment);
    const int source = Source{}(lane, b & 31, segment);
    return kDirection * source <= kDirection * bound ? uint64_t{1} << 32 | source : lane;
  });
}

// The parts of instructions that the decoder takes apart. No PTX opcode has a space in it.
void defineParts() {
  using U = uint32_t;
  defineShuffle<-1>("lane up", [](int lane, int b, int) { return lane - b; });
  defineShuffle<1>("lane down", [](int lane, int b, int) { return lane + b; });
  defineShuffle<1>("lane bfly", [](int lane, int b, int) { return lane ^ b; });
  defineShuffle<1>("lane idx", [](int lane, int b, int s) { return (lane & s) | (b & ~s); });
  define<U, U, U>("atom inc", ".u32", [](U old, U limit) { return old >= limit ? 0 : old + 1; });
  define<U, U, U>("atom exch", ".b32", [](U, U value) { return value; });
  define<U, U, U, U>("atom cas", ".b32", [](U old, U b, U c) { return old == b ? c : old; });
}

void defineAll() {
  using P = Predicate;
  using U = uint32_t;
  defineIntegers<int16_t, int32_t>();
  defineIntegers<uint16_t, uint32_t>();
  defineIntegers<int32_t, int64_t>();
  defineIntegers<uint32_t, uint64_t>();
  defineIntegers<int64_t, __int128>();
  defineIntegers<uint64_t, unsigned __int128>();
  defineBits<uint16_t>();
  defineBits<uint32_t>();
  defineBits<uint64_t>();
  defineFloats<float>();
  defineFloats<double>();
  defineConversions();
  defineApproximations();
  defineParts();
  define<P, P>("mov.pred", "", [](P a) { return a; });
  define<P, P>("not.pred", "", [](P a) { return a ^ 1; });
  define<P, P, P>("and.pred", "", [](P a, P b) { return a & b; });
  define<P, P, P>("or.pred", "", [](P a, P b) { return a | b; });
  define<P, P, P>("xor.pred", "", [](P a, P b) { return a ^ b; });
  define<U, U, U, U>("shf.l.wrap.b32", "", [](U low, U high, U n) {
    return (uint64_t{high} << 32 | low) << n % 32 >> 32;
  });
  define<U, U, U, U>("shf.r.wrap.b32", "",
                     [](U low, U high, U n) { return (uint64_t{high} << 32 | low) >> n % 32; });
  // Each nibble of the selector picks one of eight bytes, or with its top bit that byte's sign.
  define<U, U, U, U>("prmt.b32", "", [](U low, U high, U selector) {
    const auto pick = [=](U nibble) {
      const U byte = (nibble & 4 ? high : low) >> 8 * (nibble & 3) & 0xff;
      return nibble & 8 ? (byte >> 7) * 0xff : byte;
    };
    return pick(selector) | pick(selector >> 4) << 8 | pick(selector >> 8) << 16 |
           pick(selector >> 12) << 24;
  });
}

}  // namespace

const Operation* findOperation(const string& opcode) {
  if (table.empty()) defineAll();
  const auto found = table.find(opcode);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace emulator
