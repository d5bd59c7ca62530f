// The maths functions and intrinsics of users' kernels, for the emulator. It follows
// emulator_shim.cuh, which has those that generated kernels use.

// clang-format off
KILN_EMULATOR_UNARY(round) KILN_EMULATOR_UNARY(trunc) KILN_EMULATOR_UNARY(nearbyint)
KILN_EMULATOR_UNARY(cbrt) KILN_EMULATOR_UNARY(erfc) KILN_EMULATOR_UNARY(exp10)
KILN_EMULATOR_UNARY(lgamma) KILN_EMULATOR_UNARY(tgamma)
KILN_EMULATOR_BINARY(hypot) KILN_EMULATOR_BINARY(copysign) KILN_EMULATOR_BINARY(remainder)
KILN_EMULATOR_BINARY(nextafter) KILN_EMULATOR_BINARY(fdim)
extern "C" float ldexpf(float, int), frexpf(float, int*), modff(float, float*);
extern "C" double ldexp(double, int), frexp(double, int*), modf(double, double*);
extern "C" void sincosf(float, float*, float*), sincos(double, double*, double*);

// C++'s overloads for float. As templates they leave integers to the functions of doubles.
namespace kiln_emulator {
template <class... Types> struct AllFloat {};
template <> struct AllFloat<float> { using Result = float; };
template <> struct AllFloat<float, float> { using Result = float; };
template <> struct AllFloat<float, float, float> { using Result = float; };
}  // namespace kiln_emulator

#define KILN_EMULATOR_OVERLOAD(name)                                                  \
  template <class... Types>                                                           \
  static typename kiln_emulator::AllFloat<Types...>::Result name(Types... operands) { \
    return name##f(operands...);                                                      \
  }
#define KILN_EMULATOR_OVERLOADS(a, b, c, d) \
  KILN_EMULATOR_OVERLOAD(a) KILN_EMULATOR_OVERLOAD(b) KILN_EMULATOR_OVERLOAD(c) KILN_EMULATOR_OVERLOAD(d)
KILN_EMULATOR_OVERLOADS(fabs, floor, ceil, rint) KILN_EMULATOR_OVERLOADS(round, trunc, sqrt, rsqrt)
KILN_EMULATOR_OVERLOADS(cbrt, erf, erfc, exp) KILN_EMULATOR_OVERLOADS(exp2, expm1, log, log2)
KILN_EMULATOR_OVERLOADS(log10, log1p, sin, cos) KILN_EMULATOR_OVERLOADS(tan, asin, acos, atan)
KILN_EMULATOR_OVERLOADS(sinh, cosh, tanh, asinh) KILN_EMULATOR_OVERLOADS(acosh, atanh, lgamma, tgamma)
KILN_EMULATOR_OVERLOADS(pow, fmod, atan2, hypot) KILN_EMULATOR_OVERLOADS(copysign, fmin, fmax, fma)

template <class Number> static bool isnan(Number x) { return x != x; }
template <class Number> static bool isinf(Number x) { return __builtin_isinf((double)x); }
template <class Number> static bool isfinite(Number x) { return __builtin_isfinite((double)x); }
template <class Number> static bool signbit(Number x) { return __builtin_signbit((double)x); }
template <class Number> static Number abs(Number x) { return x <= 0 ? 0 - x : x; }

// CUDA's ignore a NaN. These are functions, not templates, so that a user's template may coexist.
#define KILN_EMULATOR_EXTREMA(Result, A, B)                                                  \
  static inline Result min(A a, B b) { return (Result)b < (Result)a || a != a ? b : a; }     \
  static inline Result max(A a, B b) { return (Result)b > (Result)a || a != a ? b : a; }
#define KILN_EMULATOR_MIXED_EXTREMA(Narrow, Wide)                                            \
  KILN_EMULATOR_EXTREMA(Narrow, Narrow, Narrow) KILN_EMULATOR_EXTREMA(Wide, Wide, Wide)      \
  KILN_EMULATOR_EXTREMA(Wide, Narrow, Wide) KILN_EMULATOR_EXTREMA(Wide, Wide, Narrow)
KILN_EMULATOR_MIXED_EXTREMA(int, unsigned) KILN_EMULATOR_MIXED_EXTREMA(long, unsigned long)
KILN_EMULATOR_MIXED_EXTREMA(long long, unsigned long long) KILN_EMULATOR_MIXED_EXTREMA(float, double)

// The approximate instructions are exact here.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __powf powf
#define __sincosf sincosf
#define __fsqrt_rn sqrtf
#define __frsqrt_rn rsqrtf
#define __fmaf_rn fmaf
static inline float __fdividef(float a, float b) { return a / b; }
static inline float __fadd_rn(float a, float b) { return a + b; }
static inline float __fsub_rn(float a, float b) { return a - b; }
static inline float __fmul_rn(float a, float b) { return a * b; }
static inline float __fdiv_rn(float a, float b) { return a / b; }
static inline float __frcp_rn(float x) { return 1 / x; }
static inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
static inline int __float2int_rn(float x) { return rintf(x); }
static inline int __float2int_rz(float x) { return x; }
static inline float __int2float_rn(int x) { return x; }
static inline float __int_as_float(int bits) { return __uint_as_float(bits); }
static inline int __float_as_int(float x) { return __float_as_uint(x); }

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __ffs(int x) { return __builtin_ffs(x); }
static inline int __ffsll(long long x) { return __builtin_ffsll(x); }
static inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
static inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
static inline int __mul24(int a, int b) { return (unsigned)(a << 8 >> 8) * (b << 8 >> 8); }
static inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
static inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
static inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) {
    reversed |= (x >> bit & 1) << (31 - bit);
  }
  return reversed;
}
// clang-format on
