// With cp.async, bytes go straight to shared memory. Elsewhere they wait in registers while the
// previous stage is multiplied.
#if __CUDA_ARCH__ >= 800
#define KILN_COPIES_AHEAD 1

// Reads the first `valid` bytes, and writes zeros for the rest.
template <int kBytes>
KILN_INLINE void start_copy(char* to, const void* from, u32 valid) {
  const u32 shared = __cvta_generic_to_shared(to);
  const u64 global = __cvta_generic_to_global(from);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
                 "r"(valid)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared), "l"(global),
                 "r"(valid), "n"(kBytes)
                 : "memory");
  }
}
#endif

KILN_INLINE void commit_copies() {
#ifdef KILN_COPIES_AHEAD
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits, with the whole block, for all but the latest kPending stages.
template <int kPending>
KILN_INLINE void await_copies() {
#ifdef KILN_COPIES_AHEAD
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
  __syncthreads();
}
