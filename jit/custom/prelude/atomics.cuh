// Relaxed atomics on global or shared memory, for numbers of 16, 32 or 64 bits. Each returns the
// value that it found.
namespace kiln {
namespace detail {

template <int kBytes>
struct UnsignedOf;
template <>
struct UnsignedOf<2> : Same<u16> {};
template <>
struct UnsignedOf<4> : Same<u32> {};
template <>
struct UnsignedOf<8> : Same<u64> {};

template <class Value>
using Bits = typename UnsignedOf<sizeof(Value)>::Is;

template <class Value>
constexpr bool kIsWideInteger =
    kSame<Value, i32> || kSame<Value, u32> || kSame<Value, i64> || kSame<Value, u64> ||
    kSame<Value, long> || kSame<Value, unsigned long>;

template <class Word>
KILN_DEVICE_INLINE Word swap_if(Word* address, Word expected, Word wanted) {
#if defined(__HIP_DEVICE_COMPILE__)
  __hip_atomic_compare_exchange_strong(address, &expected, wanted, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return expected;
#else
  return atomicCAS(address, expected, wanted);
#endif
}

}  // namespace detail

// Sees what other blocks have written with an atomic.
template <class Value>
KILN_DEVICE_INLINE Value atomic_load(const Value* address) {
  using Bits = detail::Bits<Value>;
#if defined(__HIP_DEVICE_COMPILE__)
  const Bits bits = __hip_atomic_load((Bits*)address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
  const Bits bits = *(const volatile Bits*)address;
#endif
  return detail::bits_as<Value>(bits);
}

// Stores `wanted` if the bits there are those of `expected`.
template <class Value>
KILN_DEVICE_INLINE Value atomic_cas(Value* address, detail::Exactly<Value> expected,
                                    detail::Exactly<Value> wanted) {
  using Bits = detail::Bits<Value>;
  return detail::bits_as<Value>(detail::swap_if((Bits*)address, detail::bits_as<Bits>(expected),
                                                detail::bits_as<Bits>(wanted)));
}

// Replaces the value by `change(value)`, which may be called more than once.
template <class Value, class Change>
KILN_DEVICE_INLINE Value atomic_update(Value* address, Change change) {
  using Bits = detail::Bits<Value>;
  Value expected = atomic_load(address);
  while (true) {
    const Value found = atomic_cas(address, expected, change(expected));
    if (detail::bits_as<Bits>(found) == detail::bits_as<Bits>(expected)) {
      return found;
    }
    expected = found;
  }
}

template <class Value>
KILN_DEVICE_INLINE Value atomic_exchange(Value* address, detail::Exactly<Value> value) {
  using Bits = detail::Bits<Value>;
  if constexpr (sizeof(Value) == 2) {
    return atomic_update(address, [&](Value) { return value; });
  } else {
    return detail::bits_as<Value>(atomicExch((Bits*)address, detail::bits_as<Bits>(value)));
  }
}

template <class Value>
KILN_DEVICE_INLINE Value atomic_add(Value* address, detail::Exactly<Value> value) {
  if constexpr (detail::kIsWideInteger<Value>) {
    return atomicAdd((detail::Bits<Value>*)address, (detail::Bits<Value>)value);
  } else if constexpr (detail::kSame<Value, f32> || detail::kSame<Value, f64>) {
    return atomicAdd(address, value);
  } else {
    return atomic_update(address, [&](Value found) { return Value(found + value); });
  }
}

#define KILN_ATOMIC_EXTREMUM(name, native, Combine)                                            \
  template <class Value>                                                                       \
  KILN_DEVICE_INLINE Value name(Value* address, detail::Exactly<Value> value) {                \
    if constexpr (detail::kSame<Value, i32> || detail::kSame<Value, u32> ||                    \
                  detail::kSame<Value, u64>) {                                                 \
      return native(address, value);                                                           \
    } else {                                                                                   \
      return atomic_update(address, [&](Value old) { return detail::Combine()(old, value); }); \
    }                                                                                          \
  }
KILN_ATOMIC_EXTREMUM(atomic_min, atomicMin, Least)
KILN_ATOMIC_EXTREMUM(atomic_max, atomicMax, Greatest)
#undef KILN_ATOMIC_EXTREMUM

#define KILN_ATOMIC_BITWISE(name, native)                                            \
  template <class Value>                                                             \
  KILN_DEVICE_INLINE Value name(Value* address, detail::Exactly<Value> value) {      \
    static_assert(detail::kIsWideInteger<Value>, "it takes 32- or 64-bit integers"); \
    return native((detail::Bits<Value>*)address, (detail::Bits<Value>)value);        \
  }
KILN_ATOMIC_BITWISE(atomic_and, atomicAnd)
KILN_ATOMIC_BITWISE(atomic_or, atomicOr)
KILN_ATOMIC_BITWISE(atomic_xor, atomicXor)
#undef KILN_ATOMIC_BITWISE

}  // namespace kiln
