#ifdef __CUDA_ARCH__
#pragma nv_diag_suppress 68, 177, 550  // Wrapping and unused names are meant.
#endif

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef u16 f16;  // Small floats are held as their bits.
typedef u16 bf16;
typedef float f32;
typedef double f64;

#define KILN_INLINE static __device__ inline

KILN_INLINE f32 as_f32(u32 bits) {
  return __uint_as_float(bits);
}
KILN_INLINE f64 as_f64(u64 bits) {
  return __longlong_as_double(bits);
}
KILN_INLINE u32 as_u32(f32 value) {
  return __float_as_uint(value);
}
KILN_INLINE u64 as_u64(f64 value) {
  return __double_as_longlong(value);
}
KILN_INLINE u64 join_words(u32 low, u32 high) {
  return (u64)high << 32 | low;
}

// What one access moves, whatever the buffer's element type.
#ifdef __HIP_DEVICE_COMPILE__
typedef u32 Words __attribute__((ext_vector_type(4)));
typedef u32 WordPair __attribute__((ext_vector_type(2)));
#else
struct alignas(16) Words {
  u32 x, y, z, w;
};
struct alignas(8) WordPair {
  u32 x, y;
};
#endif
#ifdef __CUDA_ARCH__
typedef u32 Word;
typedef u16 HalfWord;
#else
typedef u32 Word __attribute__((may_alias));
typedef u16 HalfWord __attribute__((may_alias));
#endif

template <int kBytes, class Buffer>
KILN_INLINE void* address_of(Buffer& buffer, i64 offset) {
#ifdef KILN_EMULATOR
  kiln_emulator::guard(buffer, offset, kBytes);
#endif
  return (void*)(buffer + offset);
}

template <int kBytes, class Buffer>
KILN_INLINE Words load(Buffer& buffer, i64 offset) {
  const void* address = address_of<kBytes>(buffer, offset);
  if constexpr (kBytes == 16) {
    return *(const Words*)address;
  } else if constexpr (kBytes == 8) {
    const WordPair pair = *(const WordPair*)address;
    return Words{pair.x, pair.y, 0, 0};
  } else if constexpr (kBytes == 4) {
    return Words{*(const Word*)address, 0, 0, 0};
  } else {
    return Words{kBytes == 2 ? (u32) * (const HalfWord*)address : *(const u8*)address, 0, 0, 0};
  }
}

template <int kBytes, class Buffer>
KILN_INLINE void store(Buffer& buffer, i64 offset, u32 x, u32 y = 0, u32 z = 0, u32 w = 0) {
  void* address = address_of<kBytes>(buffer, offset);
  if constexpr (kBytes == 16) {
    *(Words*)address = Words{x, y, z, w};
  } else if constexpr (kBytes == 8) {
    *(WordPair*)address = WordPair{x, y};
  } else if constexpr (kBytes == 4) {
    *(Word*)address = x;
  } else if constexpr (kBytes == 2) {
    *(HalfWord*)address = x;
  } else {
    *(u8*)address = x;
  }
}

// The same word, of which the compiler then knows nothing.
KILN_INLINE u32 opaque(u32 word) {
#if defined(__CUDA_ARCH__)
  // ptxas sees through an empty statement, but not through a permutation that moves nothing.
  asm volatile("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(word));
#elif defined(__HIP_DEVICE_COMPILE__)
  asm volatile("" : "+v"(word));
#endif
  return word;
}
