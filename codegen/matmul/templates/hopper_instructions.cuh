// Hopper's barriers, copy engine and warp-group instructions. Shared memory goes by 32-bit address.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

KILN_INLINE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

KILN_INLINE void barrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      " @!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

KILN_INLINE void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

KILN_INLINE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

KILN_INLINE void barrier_arrive_in(u32 block, u32 barrier) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      " mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
      "r"(block)
      : "memory");
}

// Makes new barriers visible to the cluster's blocks and to the copy engine.
KILN_INLINE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Orders this thread's stores to shared memory before what the tensor cores or the copy engine do.
KILN_INLINE void publish_stores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

KILN_INLINE void meet_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Two warp groups share each of these numbered barriers: one waits, and the other lets it go.
KILN_INLINE void await_turn(u32 number) {
  asm volatile("bar.sync %0, 256;" ::"r"(number) : "memory");
}

KILN_INLINE void give_turn(u32 number) {
  asm volatile("bar.arrive %0, 256;" ::"r"(number) : "memory");
}

KILN_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Copies a box to this block, or to the same place in each of the cluster's first kBlocks.
template <int kBlocks>
KILN_INLINE void copy_box(u32 to, u32 barrier, const TensorMap& map, i32 x, i32 y, i32 z, i32 w) {
  if constexpr (kBlocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
        "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z), "r"(w)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(to),
        "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z), "r"(w), "h"((u16)((1 << kBlocks) - 1))
        : "memory");
  }
}

// A tile with the 128-byte swizzle, whose groups of 8 lines are a multiple of 1024 bytes apart.
// Where the lines run across the depth, each block of 64 rows is 8192 bytes from the next.
KILN_INLINE u64 describe_tile(u32 address, u64 group_pitch = 1024) {
  return (address & 0x3FFFF) >> 4 | u64{8192 >> 4} << 16 | group_pitch >> 4 << 32 | u64{1} << 62;
}

KILN_INLINE void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

KILN_INLINE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPending>
KILN_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a use of a sum to before the wait for it.
KILN_INLINE void pin(f32& sum) {
  asm volatile("" : "+f"(sum)::"memory");
}

KILN_INLINE void pin(i32& sum) {
  asm volatile("" : "+r"(sum)::"memory");
}

KILN_INLINE void pin(u32& word) {
  asm volatile("" : "+r"(word)::"memory");
}

template <class Register, int kCount>
KILN_INLINE void pin_all(Register (&registers)[kCount]) {
#pragma unroll
  for (Register& each : registers) {
    pin(each);
  }
}
