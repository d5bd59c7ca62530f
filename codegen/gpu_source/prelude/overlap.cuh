// A kernel may start while the one before it is finishing, and touches no memory until this
// returns.
KILN_INLINE void await_predecessor() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

KILN_INLINE void let_successor_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}

// Starts bringing a multiple of 16 bytes into the L2 cache, where every write goes too, so it may
// be called before the predecessor is done.
KILN_INLINE void prefetch(const void* address, u32 bytes) {
  asm volatile(
      "cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(address)),
      "r"(bytes));
}
