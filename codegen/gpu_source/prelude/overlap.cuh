// A kernel may start while the one before it is finishing, and touches no memory until this
// returns.
KILN_INLINE void await_predecessor() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

KILN_INLINE void let_successor_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}
