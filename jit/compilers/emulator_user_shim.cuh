// What users' kernels need of CUDA and HIP beyond emulator_shim.cuh, which comes first.
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

// Unlike a section, this works in templates and inline functions and after `static`. The library's
// thread-local block is then exactly the shared memory.
#undef __shared__
#define __shared__ thread_local

#ifndef NULL
#define NULL __null
#endif
typedef decltype(sizeof 0) size_t;

extern "C" int printf(const char*, ...);
extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;

namespace kiln_emulator {

// The only thread-local variable with a value, so it comes first in the block.
static thread_local char shared_start = 1;

static inline char* shared_memory() {
  return &shared_start;
}

// What `extern __shared__` arrays are initialised with.
struct DynamicShared {
  alignas(1024) static inline char bytes[kMaxSharedBytes];

  template <class Element>
  operator Element*() const {
    return (Element*)bytes;
  }
};

// A kernel with __launch_bounds__ starts by calling this, and returns if it was only being asked.
static int* asked_for_bound;
static inline bool tell_bound(int threads, int = 0, int = 0) {
  if (asked_for_bound != nullptr) {
    *asked_for_bound = threads;
  }
  return asked_for_bound != nullptr;
}

template <class Element>
static void guard_element(Element* base, long long offset) {
  const char* address = (const char*)base;
  const long long start = offset * (long long)sizeof(Element);
  context.guard_element(context.executor, address, start, sizeof(Element));
}

// `members` of 0 stands for the lanes that come to this line together.
template <class Value>
static Value gather(Value value, int lane, unsigned long long members,
                    int line = __builtin_LINE()) {
  static_assert(sizeof(Value) <= 8, "a shuffle moves at most 64 bits");
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = context.gather(context.executor, bits, lane, members, line);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

static inline unsigned long long vote(bool holds, unsigned long long members,
                                      int line = __builtin_LINE()) {
  return context.gather(context.executor, holds, kBallot, members, line);
}

// The lane that each kind of shuffle reads, within groups of `width`.
static inline int lane_at(int lane, int width = warpSize) {
  return (own_lane() & -width) + (lane & (width - 1));
}
static inline int lane_up(int by, int width = warpSize) {
  return own_lane() % width >= by ? own_lane() - by : own_lane();
}
static inline int lane_down(int by, int width = warpSize) {
  return own_lane() % width + by < width ? own_lane() + by : own_lane();
}
static inline int lane_xor(int bits, int width = warpSize) {
  return (own_lane() ^ bits) < (own_lane() & -width) + width ? own_lane() ^ bits : own_lane();
}

template <class Value, class Change>
static Value update(Value* address, Change change) {
  const Value old = *address;
  *address = change(old);
  return old;
}

}  // namespace kiln_emulator

#undef __shfl_sync
#undef __shfl_xor_sync
#undef __shfl
#undef __shfl_xor
#define KILN_EMULATOR_GATHER(rule, mask, value, ...) \
  kiln_emulator::gather(+(value), kiln_emulator::rule(__VA_ARGS__), mask)
#if KILN_EMULATOR_CUDA
#define __shfl_sync(mask, ...) KILN_EMULATOR_GATHER(lane_at, (unsigned)(mask), __VA_ARGS__)
#define __shfl_up_sync(mask, ...) KILN_EMULATOR_GATHER(lane_up, (unsigned)(mask), __VA_ARGS__)
#define __shfl_down_sync(mask, ...) KILN_EMULATOR_GATHER(lane_down, (unsigned)(mask), __VA_ARGS__)
#define __shfl_xor_sync(mask, ...) KILN_EMULATOR_GATHER(lane_xor, (unsigned)(mask), __VA_ARGS__)
#define __ballot_sync(mask, ...) ((unsigned)kiln_emulator::vote(__VA_ARGS__, (unsigned)(mask)))
#define __any_sync(mask, ...) (__ballot_sync(mask, __VA_ARGS__) != 0)
#define __all_sync(mask, ...) (__ballot_sync(mask, !(__VA_ARGS__)) == 0)
#define __activemask() ((unsigned)kiln_emulator::vote(true, 0))
static inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) {
  kiln_emulator::vote(true, mask, line);
}
#else
#define __shfl(...) KILN_EMULATOR_GATHER(lane_at, 0, __VA_ARGS__)
#define __shfl_up(...) KILN_EMULATOR_GATHER(lane_up, 0, __VA_ARGS__)
#define __shfl_down(...) KILN_EMULATOR_GATHER(lane_down, 0, __VA_ARGS__)
#define __shfl_xor(...) KILN_EMULATOR_GATHER(lane_xor, 0, __VA_ARGS__)
#define __ballot(...) kiln_emulator::vote(__VA_ARGS__, 0)
#define __any(...) (__ballot(__VA_ARGS__) != 0)
#define __all(...) (__ballot(!(__VA_ARGS__)) == 0)
#endif

#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...)                                                                       \
  ((__VA_ARGS__) ? (void)0                                                                \
                 : kiln_emulator::context.fail_assertion(kiln_emulator::context.executor, \
                                                         #__VA_ARGS__, __FILE__, __LINE__))
#endif

// It ticks when it is read.
typedef long clock_t;
static inline long long clock64() {
  static long long ticks;
  return ++ticks;
}
static inline clock_t clock() {
  return clock64();
}

static inline void __threadfence() {}
static inline void __threadfence_block() {}

static inline int __syncthreads_count(int holds, int line = __builtin_LINE()) {
  static int count;
  kiln_emulator::context.barrier(kiln_emulator::context.executor, line);
  count = 0;
  kiln_emulator::context.barrier(kiln_emulator::context.executor, line);
  count += holds != 0;
  kiln_emulator::context.barrier(kiln_emulator::context.executor, line);
  return count;
}
#define __syncthreads_or(...) (__syncthreads_count(__VA_ARGS__) != 0)
#define __syncthreads_and(...) (__syncthreads_count(!(__VA_ARGS__)) == 0)

#define KILN_EMULATOR_ATOMIC(name, result)                                    \
  template <class Value, class Operand>                                       \
  static Value name(Value* address, Operand operand) {                        \
    const Value value = operand;                                              \
    return kiln_emulator::update(address, [&](Value old) { return result; }); \
  }
KILN_EMULATOR_ATOMIC(atomicSub, old - value)
KILN_EMULATOR_ATOMIC(atomicExch, value)
KILN_EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
KILN_EMULATOR_ATOMIC(atomicMax, value > old ? value : old)
KILN_EMULATOR_ATOMIC(atomicAnd, old& value)
KILN_EMULATOR_ATOMIC(atomicOr, old | value)
KILN_EMULATOR_ATOMIC(atomicXor, old ^ value)
KILN_EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
KILN_EMULATOR_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class Value, class Expected, class Wanted>
static Value atomicCAS(Value* address, Expected expected, Wanted wanted) {
  return kiln_emulator::update(
      address, [&](Value old) { return old == (Value)expected ? (Value)wanted : old; });
}

template <class Value>
static Value __ldg(const Value* address) {
  return *address;
}

#define KILN_EMULATOR_VECTORS(stem, Part)                                \
  struct alignas(2 * sizeof(Part)) stem##2 {                             \
    Part x, y;                                                           \
  };                                                                     \
  struct stem##3 {                                                       \
    Part x, y, z;                                                        \
  };                                                                     \
  struct alignas(sizeof(Part) > 4 ? 16 : 4 * sizeof(Part)) stem##4 {     \
    Part x, y, z, w;                                                     \
  };                                                                     \
  static inline stem##2 make_##stem##2(Part x, Part y) {                 \
    return {x, y};                                                       \
  }                                                                      \
  static inline stem##3 make_##stem##3(Part x, Part y, Part z) {         \
    return {x, y, z};                                                    \
  }                                                                      \
  static inline stem##4 make_##stem##4(Part x, Part y, Part z, Part w) { \
    return {x, y, z, w};                                                 \
  }
// clang-format off
KILN_EMULATOR_VECTORS(char, signed char) KILN_EMULATOR_VECTORS(uchar, unsigned char)
KILN_EMULATOR_VECTORS(short, short) KILN_EMULATOR_VECTORS(ushort, unsigned short)
KILN_EMULATOR_VECTORS(int, int) KILN_EMULATOR_VECTORS(uint, unsigned)
KILN_EMULATOR_VECTORS(longlong, long long) KILN_EMULATOR_VECTORS(ulonglong, unsigned long long)
KILN_EMULATOR_VECTORS(float, float) KILN_EMULATOR_VECTORS(double, double)
    // clang-format on

    struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(kiln_emulator::Index index) : dim3(index.x, index.y, index.z) {}
};

#define KILN_EMULATOR_EXPORT_USER(name, bounded, ...)                                        \
  static const kiln_emulator::UserExports kiln_emulator_user_exports = {                     \
      kiln_emulator::shared_memory, kiln_emulator::DynamicShared::bytes,                     \
      bounded ? &kiln_emulator::asked_for_bound : nullptr, kiln_emulator_variables};         \
  using KilnEmulatorTrampoline = kiln_emulator::Trampoline<&__VA_ARGS__>;                    \
  extern "C" __attribute__((visibility("default")))                                          \
  const kiln_emulator::Exports kiln_emulator_exports = {kiln_emulator::kAbiVersion,          \
                                                        name,                                \
                                                        warpSize,                            \
                                                        KilnEmulatorTrampoline::kLayout.end, \
                                                        KilnEmulatorTrampoline::run,         \
                                                        &kiln_emulator::context,             \
                                                        nullptr,                             \
                                                        nullptr,                             \
                                                        &kiln_emulator_user_exports};
