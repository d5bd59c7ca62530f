// The portable forms serve a cluster of one block.
template <bool kOrdered>
KILN_INLINE void cluster_arrive() {
#if __CUDA_ARCH__ >= 900
  if constexpr (kOrdered) {
    asm volatile("barrier.cluster.arrive;" ::: "memory");
  } else {
    asm volatile("barrier.cluster.arrive.relaxed;");
  }
#endif
}

KILN_INLINE void cluster_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" ::: "memory");
#else
  __syncthreads();
#endif
}

// Stores 4 or 8 bytes to `buffer` in the shared memory of `block`.
template <int kBytes, class Buffer>
KILN_INLINE void cluster_store(u32 block, Buffer& buffer, i64 offset, u32 x, u32 y = 0) {
#if __CUDA_ARCH__ >= 900
  u32 address = __cvta_generic_to_shared(buffer + offset);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  if constexpr (kBytes == 8) {
    asm volatile("st.shared::cluster.v2.u32 [%0], {%1, %2};" ::"r"(address), "r"(x), "r"(y)
                 : "memory");
  } else {
    asm volatile("st.shared::cluster.u32 [%0], %1;" ::"r"(address), "r"(x) : "memory");
  }
#else
  store<kBytes>(buffer, offset, x, y);
#endif
}
