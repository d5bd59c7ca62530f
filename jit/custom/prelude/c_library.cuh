// Stands in for the C library's headers, which a run-time compiler lacks. Their functions are built
// in, so only types and macros are needed.
#ifndef KILN_C_LIBRARY
#define KILN_C_LIBRARY

#ifdef KILN_EMULATOR
typedef long int64_t;  // As in the host's headers, which may follow.
typedef unsigned long uint64_t;
#else
typedef long long int64_t;
typedef unsigned long long uint64_t;
#endif
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
typedef decltype(sizeof 0) size_t;
typedef decltype((char*)0 - (char*)0) ptrdiff_t;

namespace std {
// clang-format off
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t,
    ::intptr_t, ::uintptr_t, ::size_t, ::ptrdiff_t;
using ::abs, ::fabs, ::floor, ::ceil, ::round, ::trunc, ::rint, ::sqrt, ::cbrt, ::exp, ::exp2,
    ::expm1, ::log, ::log2, ::log10, ::log1p, ::pow, ::sin, ::cos, ::tan, ::asin, ::acos, ::atan,
    ::atan2, ::sinh, ::cosh, ::tanh, ::asinh, ::acosh, ::atanh, ::erf, ::erfc, ::hypot, ::fma,
    ::fmin, ::fmax, ::fmod, ::copysign, ::isnan, ::isinf, ::isfinite, ::printf, ::memcpy, ::memset;
// clang-format on
}  // namespace std

#ifndef INT8_MAX
#define INT8_MAX 127
#define INT16_MAX 32767
#define INT32_MAX 2147483647
#define INT64_MAX 9223372036854775807LL
#define INT8_MIN (-128)
#define INT16_MIN (-32768)
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT8_MAX 255
#define UINT16_MAX 65535
#define UINT32_MAX 4294967295U
#define UINT64_MAX 18446744073709551615ULL
#define SIZE_MAX UINT64_MAX
#define INT64_C(number) number##LL
#define UINT64_C(number) number##ULL
#endif

#ifndef INT_MAX
#define SHRT_MAX INT16_MAX
#define SHRT_MIN INT16_MIN
#define INT_MAX INT32_MAX
#define INT_MIN INT32_MIN
#define LLONG_MAX INT64_MAX
#define LLONG_MIN INT64_MIN
#define UCHAR_MAX UINT8_MAX
#define USHRT_MAX UINT16_MAX
#define UINT_MAX UINT32_MAX
#define ULLONG_MAX UINT64_MAX
#endif
#ifndef CHAR_BIT
#define CHAR_BIT 8
#endif

#ifndef FLT_MAX
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#endif

#ifndef INFINITY
#define INFINITY __builtin_huge_valf()
#endif
#ifndef NAN
#define NAN __builtin_nanf("")
#endif
#ifndef M_PI
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_PI 3.14159265358979323846
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif

#endif
