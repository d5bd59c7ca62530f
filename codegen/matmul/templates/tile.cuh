// A tile's shape, and what the two ways of multiplying it share.
constexpr int kThreads = kWavesDown * kWavesAcross * kWave;
constexpr int kWaveRows = kUnitsDown * kPatchRows;
constexpr int kTileRows = kWavesDown * kWaveRows;
constexpr int kTileColumns = kWavesAcross * kPatchColumns;
constexpr int kStepDepth = kStepBytes / kInputBytes;

// The `count` rows or columns from a tile's first on.
template <class Input>
struct Lines {
  const Input* buffer;
  i64 start;
  i64 stride;
  i64 depth_stride;
  i32 count;
};

template <class Input>
KILN_INLINE Lines<Input> lines(const Input* buffer, i64 start, i64 stride, i64 depth_stride,
                               i32 count) {
  return {buffer, start, stride, depth_stride, count};
}

// In a convolution the left operand has no strides. A hook finds each element in the image, and
// says whether it lies in the padding.
struct Found {
  i64 offset;
  bool exists;
};

// An element that is not `wanted` may be past the depth. What does not exist is given the buffer's
// own address, which is aligned and is not read.
template <class Input, class Finder>
KILN_INLINE const Input* find_in_windows(const Lines<Input>& lines, const Finder& find, i32 line,
                                         i32 depth, bool& wanted) {
  Found found = {0, wanted};
  find(line < lines.count ? line : lines.count - 1, depth, found);
  wanted = found.exists;
  return lines.buffer + (wanted ? found.offset : 0);
}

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
