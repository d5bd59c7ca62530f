struct FaultRecord {
  u32 code;
  u32 reserved;
  i64 value;
  i64 limit;
};

// The record is in the host's memory, where atomics are slow: most threads only read it.
KILN_INLINE void report_fault(const void* address, u32 code, i64 value, i64 limit) {
  FaultRecord* record = (FaultRecord*)address;
  constexpr u32 kPending = 0x80000000u;
  if (*(volatile u32*)&record->code == 0 && atomicCAS(&record->code, 0u, code | kPending) == 0) {
    record->value = value;
    record->limit = limit;
    __threadfence_system();
    *(volatile u32*)&record->code = code;
  }
}
