// Reads zeros, and touches no memory, if `mask` is false.
template <int kBytes, class Buffer>
KILN_INLINE Words load_if(bool mask, Buffer& buffer, i64 offset) {
  Words words = {};
#ifdef __HIP_DEVICE_COMPILE__
  // Given known zeros, or a vector that it can take apart, the compiler moves the first use into
  // the branch, and waits there.
  if constexpr (kBytes == 16) {
    asm volatile("" : "+v"(words));
  } else {
    words = opaque(0);
  }
#endif
  if (mask) {
    words = load<kBytes>(buffer, offset);
  }
  return words;
}

// As load_if. A predicated instruction has no branch, so several are in flight at once.
template <int kBytes, bool kReadOnly, class Buffer>
KILN_INLINE Words load_global_if(bool mask, Buffer& buffer, i64 offset) {
#ifdef __CUDA_ARCH__
#define KILN_PREDICATED(load)                                                   \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p " load ", [%4]; }"     \
               : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w)     \
               : "l"(__cvta_generic_to_global(buffer + offset)), "r"((u32)mask) \
               : "memory")
#define KILN_LOAD(form)                   \
  if constexpr (kReadOnly) {              \
    KILN_PREDICATED("ld.global.nc" form); \
  } else {                                \
    KILN_PREDICATED("ld.global" form);    \
  }
  Words words = {};
  if constexpr (kBytes == 16) {
    KILN_LOAD(".v4.u32 {%0, %1, %2, %3}")
  } else if constexpr (kBytes == 8) {
    KILN_LOAD(".v2.u32 {%0, %1}")
  } else if constexpr (kBytes == 4) {
    KILN_LOAD(".u32 %0")
  } else if constexpr (kBytes == 2) {
    KILN_LOAD(".u16 %0")
  } else {
    KILN_LOAD(".u8 %0")
  }
  return words;
#else
  return load_if<kBytes>(mask, buffer, offset);
#endif
}
