KILN_INLINE f32 low_f16(u32 word) {
#if defined(__CUDA_ARCH__)
  f32 value;
  asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, l; }" : "=f"(value) : "r"(word));
  return value;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_bit_cast(_Float16, (u16)word);
#else
  // Scaling moves the exponent's bias, and normalises denormals.
  const u32 magnitude = (word & 0x7fff) << 13;
  const u32 bits =
      magnitude >= 0x0f800000u ? magnitude | 0x7f800000u : as_u32(as_f32(magnitude) * 0x1p112f);
  return as_f32((word & 0x8000) << 16 | bits);
#endif
}

KILN_INLINE f32 high_f16(u32 word) {
#ifdef __CUDA_ARCH__
  f32 value;
  asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, h; }" : "=f"(value) : "r"(word));
  return value;
#else
  return low_f16(word >> 16);
#endif
}

KILN_INLINE u32 round_to_f16(f32 value) {
#if defined(__CUDA_ARCH__)
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#elif defined(__HIP_DEVICE_COMPILE__)
  asm("" : "+v"(value));  // Keeps a product and its rounding from becoming one mixed-precision FMA.
  return __builtin_bit_cast(u16, (_Float16)value);
#else
  const u32 sign = as_u32(value) >> 16 & 0x8000;
  const u32 magnitude = as_u32(value) & 0x7fffffffu;
  if (magnitude >= 0x47800000u) {
    return value != value ? 0x7fff : sign | 0x7c00;
  }
  if (magnitude < 0x38800000u) {
    // Floats just above a half are spaced as f16's denormals are, so the sum does the rounding.
    return sign | (as_u32(as_f32(magnitude) + 0.5f) - as_u32(0.5f));
  }
  return sign | (magnitude - 0x38000000u + 0xfff + (magnitude >> 13 & 1)) >> 13;
#endif
}

KILN_INLINE u32 pack_f16(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 word;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
#else
  return round_to_f16(low) | round_to_f16(high) << 16;
#endif
}
