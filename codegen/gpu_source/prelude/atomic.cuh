template <class Number>
KILN_INLINE void atomic_add(Number* address, Number value) {
  atomicAdd(address, value);
}

// NVIDIA's instruction flushes denormals. With a term this large, none can matter or come out.
KILN_INLINE void atomic_add(f32* address, f32 value) {
  if (!(fabsf(value) < 0x1p-100f)) {
    atomicAdd(address, value);
    return;
  }
  u32 expected = *(volatile u32*)address;
  while (true) {
    const u32 sum = as_u32(as_f32(expected) + value);
    const u32 found = sum == expected ? expected : atomicCAS((u32*)address, expected, sum);
    if (found == expected) {
      return;
    }
    expected = found;
  }
}
