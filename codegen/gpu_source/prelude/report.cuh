// How a checked kernel tells the host of a fault. It needs no other part of any prelude.
namespace kiln {
namespace detail {

constexpr int kFaultTextBytes = 128;
constexpr unsigned kLogWords = 4096;
constexpr unsigned kFaultPending = 0x80000000u;

// The host's FaultRecord.
struct FaultChannel {
  unsigned code, line;
  long long value, limit;
  unsigned block[3], thread[3];
  char kernel[kFaultTextBytes], operation[kFaultTextBytes], file[kFaultTextBytes];
  unsigned log_used, log_dropped;
  unsigned long long log[kLogWords];
};
static_assert(sizeof(FaultChannel) == KILN_FAULT_RECORD_BYTES, "the host has another layout");

static __device__ inline void copy_fault_text(char* to, const char* from) {
#pragma unroll 1
  for (int i = 0; i < kFaultTextBytes && from[i] != 0; ++i) {
    to[i] = from[i];
  }
}

// Only the first thread to fault fills in the record. That is in the host's memory, where atomics
// are slow: most threads only read it.
static __device__ inline void report_at(const void* address, unsigned code, long long value,
                                        long long limit, const char* operation,
                                        const char* file = "", unsigned line = 0) {
  FaultChannel* record = (FaultChannel*)address;
  if (*(volatile unsigned*)&record->code != 0 ||
      atomicCAS(&record->code, 0u, code | kFaultPending) != 0) {
    return;
  }
  record->line = line;
  record->value = value;
  record->limit = limit;
  record->block[0] = blockIdx.x;
  record->block[1] = blockIdx.y;
  record->block[2] = blockIdx.z;
  record->thread[0] = threadIdx.x;
  record->thread[1] = threadIdx.y;
  record->thread[2] = threadIdx.z;
  copy_fault_text(record->kernel, KILN_KERNEL_LABEL);
  copy_fault_text(record->operation, operation);
  copy_fault_text(record->file, file);
  __threadfence_system();
  *(volatile unsigned*)&record->code = code;
}

}  // namespace detail
}  // namespace kiln
