// CUDA's and HIP's built-in names, for the host's C++ compiler. The kernel's source follows this
// text, and KILN_EMULATOR_EXPORT follows that. No header is included: each would cost more time
// than the kernel does. KILN_EMULATOR_WAVE and KILN_EMULATOR_CUDA are
// defined by the compiler's options.
#define KILN_EMULATOR 1

extern "C" __attribute__((visibility("hidden"))) char __start_kiln_shared[];
extern "C" __attribute__((visibility("hidden"))) char __stop_kiln_shared[];

#define __global__
#define __device__
#define __launch_bounds__(...)
// One block runs at a time. The linker gives the section's bounds, so that it can be poisoned.
#define __shared__ static __attribute__((section("kiln_shared"), used))

#define threadIdx (kiln_emulator::context.thread)
#define blockIdx (kiln_emulator::context.block)
#define blockDim (kiln_emulator::context.block_size)
#define gridDim (kiln_emulator::context.grid_size)
constexpr int warpSize = KILN_EMULATOR_WAVE;

#define __uint_as_float(bits) __builtin_bit_cast(float, (unsigned)(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, (float)(value))
#define __longlong_as_double(bits) __builtin_bit_cast(double, (long long)(bits))
#define __double_as_longlong(value) __builtin_bit_cast(long long, (double)(value))

namespace kiln_emulator {

static Context context;
__shared__ char section_anchor;  // Gives the section bounds even when the kernel shares nothing.

template <class Buffer>
constexpr long long kExtent = -1;
template <class Element, decltype(sizeof 0) kSize>
constexpr long long kExtent<Element[kSize]> = sizeof(Element) * kSize;

template <class Buffer>
static void guard(Buffer& buffer, long long offset, int bytes) {
  context.guard(context.executor, buffer, kExtent<Buffer>, offset * sizeof *buffer, bytes);
}

template <class T>
static T shuffle(T value, int lane, int line) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a shuffle moves 32 or 64 bits");
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = context.shuffle(context.executor, bits, lane, line);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

static inline int own_lane() {
  return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % warpSize;
}

template <class Number, Number... kNumbers>
struct Sequence {};
#if __has_builtin(__make_integer_seq)
template <unsigned kCount>
using CountTo = __make_integer_seq<Sequence, unsigned, kCount>;
#else
template <unsigned kCount>
using CountTo = Sequence<unsigned, __integer_pack(kCount)...>;
#endif

// Where a C struct of these members would have each, and where the last would end.
template <class... Parameters>
struct Layout {
  unsigned offsets[sizeof...(Parameters) + 1] = {};
  unsigned end = 0;

  constexpr Layout() {
    const unsigned sizes[] = {sizeof(Parameters)..., 0};
    const unsigned alignments[] = {alignof(Parameters)..., 0};
    for (unsigned number = 0; number < sizeof...(Parameters); ++number) {
      offsets[number] = (end + alignments[number] - 1) / alignments[number] * alignments[number];
      end = offsets[number] + sizes[number];
    }
  }
};

// Calls a kernel with the arguments that its own signature finds in the argument block.
template <auto kKernel, class Signature = decltype(kKernel), class Numbers = void>
struct Trampoline;

template <auto kKernel, class... Parameters>
struct Trampoline<kKernel, void (*)(Parameters...), void>
    : Trampoline<kKernel, void (*)(Parameters...), CountTo<sizeof...(Parameters)>> {};

template <auto kKernel, class... Parameters>
struct Trampoline<kKernel, void (*)(Parameters...) noexcept, void>
    : Trampoline<kKernel, void (*)(Parameters...)> {};

template <auto kKernel, class... Parameters, unsigned... kNumbers>
struct Trampoline<kKernel, void (*)(Parameters...), Sequence<unsigned, kNumbers...>> {
  static constexpr Layout<Parameters...> kLayout = {};

  static void run(const void* arguments) {
    kKernel(*(Parameters const*)((const char*)arguments + kLayout.offsets[kNumbers])...);
  }
};

}  // namespace kiln_emulator

#define KILN_EMULATOR_EXPORT(entry)                      \
  extern "C" __attribute__((visibility("default")))      \
  const kiln_emulator::Exports kiln_emulator_exports = { \
      kiln_emulator::kAbiVersion,                        \
      #entry,                                            \
      warpSize,                                          \
      kiln_emulator::Trampoline<entry>::kLayout.end,     \
      kiln_emulator::Trampoline<entry>::run,             \
      &kiln_emulator::context,                           \
      __start_kiln_shared,                               \
      __stop_kiln_shared,                                \
      nullptr};

#define __syncthreads() kiln_emulator::context.barrier(kiln_emulator::context.executor, __LINE__)

// Every lane of the wave takes part in a shuffle, whatever CUDA's mask says.
#define KILN_EMULATOR_SHUFFLE(value, lane) kiln_emulator::shuffle(value, lane, __LINE__)
#if KILN_EMULATOR_CUDA
#define __shfl_sync(mask, value, lane) KILN_EMULATOR_SHUFFLE(value, lane)
#define __shfl_xor_sync(mask, value, bits) \
  KILN_EMULATOR_SHUFFLE(value, kiln_emulator::own_lane() ^ (bits))
#else
#define __shfl(value, lane) KILN_EMULATOR_SHUFFLE(value, lane)
#define __shfl_xor(value, bits) KILN_EMULATOR_SHUFFLE(value, kiln_emulator::own_lane() ^ (bits))
#endif

// Threads change places only at barriers and shuffles, so plain code is atomic.
template <class T, class Value>
static T atomicAdd(T* address, Value value) {
  const T old = *address;
  *address = old + (T)value;
  return old;
}

template <class T>
static T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  *address = old == expected ? value : old;
  return old;
}

static inline void __threadfence_system() {}

#define KILN_EMULATOR_UNARY(name)  \
  extern "C" float name##f(float); \
  extern "C" double name(double);
#define KILN_EMULATOR_BINARY(name)        \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double);

// clang-format off
KILN_EMULATOR_UNARY(fabs) KILN_EMULATOR_UNARY(floor) KILN_EMULATOR_UNARY(ceil)
KILN_EMULATOR_UNARY(rint) KILN_EMULATOR_UNARY(sqrt) KILN_EMULATOR_UNARY(erf)
KILN_EMULATOR_UNARY(exp) KILN_EMULATOR_UNARY(exp2) KILN_EMULATOR_UNARY(expm1)
KILN_EMULATOR_UNARY(log) KILN_EMULATOR_UNARY(log2) KILN_EMULATOR_UNARY(log10)
KILN_EMULATOR_UNARY(log1p)
KILN_EMULATOR_UNARY(sin) KILN_EMULATOR_UNARY(cos) KILN_EMULATOR_UNARY(tan)
KILN_EMULATOR_UNARY(asin) KILN_EMULATOR_UNARY(acos) KILN_EMULATOR_UNARY(atan)
KILN_EMULATOR_UNARY(sinh) KILN_EMULATOR_UNARY(cosh) KILN_EMULATOR_UNARY(tanh)
KILN_EMULATOR_UNARY(asinh) KILN_EMULATOR_UNARY(acosh) KILN_EMULATOR_UNARY(atanh)
KILN_EMULATOR_BINARY(fmod) KILN_EMULATOR_BINARY(atan2)
    // clang-format on

    extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);

// On a GPU, pow(x, 0) and pow(1, y) are 1 for a signalling NaN too. In the C library they are not.
extern "C" double host_pow(double, double) __asm__("pow");

static inline double pow(double x, double y) {
  return x == 1 || y == 0 ? 1 : host_pow(x, y);
}

static inline float powf(float x, float y) {
  return pow(x, y);
}

static inline float rsqrtf(float x) {
  return 1 / sqrt(x);
}
static inline double rsqrt(double x) {
  return 1 / sqrt(x);
}

// A GPU's put -0 below 0, which the C library's need not.
static inline double fmax(double a, double b) {
  return a > b || b != b || (a == b && !__builtin_signbit(a)) ? a : b;
}
static inline double fmin(double a, double b) {
  return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;
}
static inline float fmaxf(float a, float b) {
  return fmax(a, b);
}
static inline float fminf(float a, float b) {
  return fmin(a, b);
}
