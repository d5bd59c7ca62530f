// The approximate instructions flush denormals, so their portable forms do too.
KILN_INLINE f32 flush_denormal(f32 x) {
  return fabsf(x) < as_f32(0x00800000) ? x * 0 : x;
}

KILN_INLINE f32 fast_exp2(f32 x) {
#if defined(__CUDA_ARCH__)
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_exp2f(x);
#else
  return flush_denormal(exp2f(x));
#endif
}

KILN_INLINE f32 fast_reciprocal(f32 x) {
#if defined(__CUDA_ARCH__)
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_rcpf(x);
#else
  return flush_denormal(1 / flush_denormal(x));
#endif
}
