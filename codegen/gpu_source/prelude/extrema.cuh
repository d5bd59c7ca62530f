// These propagate NaN. Both vendors' fmax and fmin already put -0 below 0.
KILN_INLINE f64 maximum(f64 a, f64 b) {
  return a != a || b != b ? a + b : fmax(a, b);
}
KILN_INLINE f64 minimum(f64 a, f64 b) {
  return a != a || b != b ? a + b : fmin(a, b);
}

KILN_INLINE f32 maximum(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
#else
  return a != a || b != b ? as_f32(0x7fffffff) : fmaxf(a, b);
#endif
}

KILN_INLINE f32 minimum(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
#else
  return a != a || b != b ? as_f32(0x7fffffff) : fminf(a, b);
#endif
}
