KILN_INLINE f32 low_bf16(u32 word) {
  return as_f32(word << 16);
}
KILN_INLINE f32 high_bf16(u32 word) {
  return as_f32(word & 0xffff0000u);
}

// The upper half of the result is `value`, rounded to nearest even.
KILN_INLINE u32 round_to_bf16(f32 value) {
  const u32 bits = as_u32(value);
  return value != value ? 0x7fff0000u : bits + 0x7fffu + (bits >> 16 & 1);
}

KILN_INLINE u32 pack_bf16(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_perm(round_to_bf16(high), round_to_bf16(low), 0x07060302);
#else
  return round_to_bf16(low) >> 16 | (round_to_bf16(high) & 0xffff0000u);
#endif
}
