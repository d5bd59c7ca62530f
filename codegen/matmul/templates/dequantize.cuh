// Turns i4 weights into 16-bit floats two at a time, which takes half the instructions that f32
// does.
#define KILN_JOIN(a, b) a##b
#define KILN_FOR_FORMAT(name, format) KILN_JOIN(name, format)

KILN_INLINE u32 pair_of(f32 low, f32 high) {
  return KILN_FOR_FORMAT(pack_, KILN_FORMAT)(low, high);
}

KILN_INLINE u32 fma_pairs(u32 a, u32 b, u32 c) {
#ifdef __CUDA_ARCH__
  if constexpr (kFormat == Format::bf16) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
#else
  const auto half = [&](int number) {
    return fmaf(element_of({a}, number), element_of({b}, number), element_of({c}, number));
  };
  return pair_of(half(0), half(1));
#endif
}

// The two i4 of one byte of `word`, each in the low bits of a half, under `exponent`.
KILN_INLINE u32 spread_byte(u32 word, int byte, u32 exponent) {
#ifdef __CUDA_ARCH__
  u32 pair = __byte_perm(word, word >> 4, 0x0400 + 0x0101 * byte);
  asm("lop3.b32 %0, %0, 0x000F000F, %1, 0x6A;" : "+r"(pair) : "r"(exponent));  // (a & b) ^ c
  return pair;
#else
  return ((word >> 8 * byte & 0xF) | (word >> 8 * byte & 0xF0) << 12) ^ exponent;
#endif
}

KILN_INLINE Words dequantize_word(u32 word, f32 scale, f32 offset) {
  // Under the exponent that makes its lowest bit worth 1, an i4 plus 8 is a float's fraction.
  constexpr u32 kBase = kFormat == Format::bf16 ? 0x43084308 : 0x64086408;
  constexpr u32 kOne = kFormat == Format::bf16 ? 0x3F803F80 : 0x3C003C00;
  const auto pair = [&](int byte) {
    const u32 steps = fma_pairs(spread_byte(word, byte, kBase), kOne, kBase | 0x80008000);
    return fma_pairs(steps, pair_of(scale, scale), pair_of(offset, offset));
  };
  return Words{pair(0), pair(1), pair(2), pair(3)};
}
