// A matmul for any GPU. A block has one tile, which its waves share out. The operands, contiguous
// along the depth, come through a ring of stages in shared memory.
constexpr int kThreads = kWavesDown * kWavesAcross * kWave;
constexpr int kWaveRows = kUnitsDown * 16;
constexpr int kTileRows = kWavesDown * kWaveRows;
constexpr int kTileColumns = kWavesAcross * kPatchColumns;
constexpr int kUnitsAcross = kPatchWidth / 16;
constexpr int kChunks = kStepBytes / 16;  // In one line of a stage.
constexpr int kStepDepth = kStepBytes / kInputBytes;
constexpr int kStageLines = kTileRows + kProducts * kTileColumns;
constexpr int kStageBytes = kStageLines * kStepBytes;

// The `count` rows or columns from a tile's first on.
template <class Input>
struct Lines {
  const Input* buffer;
  i64 start;
  i64 stride;
  i32 count;
};

template <class Input>
KILN_INLINE Lines<Input> lines(const Input* buffer, i64 start, i64 stride, i32 count) {
  return {buffer, start, stride, count};
}

// The swizzle puts the same chunk of 8 neighbouring lines in different banks.
KILN_INLINE u32 in_stage(u32 line, u32 chunk) {
  return line * kStepBytes + (chunk ^ line / (8 / kChunks) % kChunks) * 16;
}

// One thread's part in filling a stage. With cp.async the bytes go straight there. Elsewhere they
// wait in registers while the previous stage is multiplied.
template <class Input>
struct Copier {
  static constexpr int kLinesAtOnce = kThreads / kChunks;
  static constexpr int kCopies = kStageLines / kLinesAtOnce;

  const Input* sources[kCopies];
  Words held[kCopies];
  i32 bytes_left;

  __device__ Copier(const Lines<Input>& left, const Lines<Input>& right, const Lines<Input>& twin,
                    i32 depth) {
    const u32 skipped = threadIdx.x % kChunks * 16;
    bytes_left = depth * kInputBytes - (i32)skipped;
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const int first = copy * kLinesAtOnce;
      const bool is_left = first < kTileRows;
      const Lines<Input>& lines = is_left ? left : first < kTileRows + kTileColumns ? right : twin;
      const i32 line =
          (is_left ? first : (first - kTileRows) % kTileColumns) + threadIdx.x / kChunks;
      // Lines past the end repeat the last, and their sums are never used.
      sources[copy] = lines.buffer + lines.start +
                      (line < lines.count ? line : lines.count - 1) * lines.stride +
                      skipped / kInputBytes;
    }
  }

  __device__ char* place(char* stage, int copy) const {
    return stage + in_stage(threadIdx.x / kChunks, threadIdx.x % kChunks) +
           copy * kLinesAtOnce * kStepBytes;
  }

  // Bytes past the depth become zeros.
  __device__ void start(char* stage) {
    const u32 valid = bytes_left < 0 ? 0 : bytes_left < 16 ? bytes_left : 16;
    bytes_left -= kStepBytes;
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
#if __CUDA_ARCH__ >= 800
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                       (u32)__cvta_generic_to_shared(place(stage, copy))),
                   "l"(__cvta_generic_to_global(sources[copy])), "r"(valid)
                   : "memory");
#else
      held[copy] = valid > 0 ? load<16>(sources[copy], 0) : Words{};
#endif
      sources[copy] += kStepDepth;
    }
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
  }

  __device__ void finish(char* stage) const {
#if !(__CUDA_ARCH__ >= 800)
    const auto keep = [&](u32 word, int first_byte) {
      const i32 valid = bytes_left + kStepBytes - first_byte;
      return valid >= 4 ? word : valid <= 0 ? 0 : word & ((1u << 8 * valid) - 1);
    };
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const Words& words = held[copy];
      *(Words*)place(stage, copy) =
          Words{keep(words.x, 0), keep(words.y, 4), keep(words.z, 8), keep(words.w, 12)};
    }
#endif
  }

  // Waits, with the whole block, for all but the latest kPending stages.
  template <int kPending>
  __device__ void await() const {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
    __syncthreads();
  }
};

using WaveSums = Sum[kUnitsDown][kUnitsAcross][Unit::kSums];

KILN_INLINE void multiply_stage(WaveSums& sums, const char* stage, u32 lane, u32 first_row,
                                u32 first_column) {
  constexpr int kSlices = kChunks / Unit::kGroups;
  const auto read = [&](u32 first_line, u32 line, u32 chunk) {
    return *(const Words*)(stage + first_line * kStepBytes + in_stage(line, chunk));
  };
#pragma unroll kSlicesUnrolled
  for (int slice = 0; slice < kSlices; ++slice) {
    const u32 chunk = Unit::group(lane) * kSlices + slice;
    Words columns[kUnitsAcross][Unit::kColumnsHeld];
#pragma unroll
    for (int across = 0; across < kUnitsAcross; ++across) {
      const int in_tile = across * 16 / kPatchColumns * kTileColumns + across * 16 % kPatchColumns;
#pragma unroll
      for (int held = 0; held < Unit::kColumnsHeld; ++held) {
        columns[across][held] =
            read(kTileRows + first_column + in_tile, Unit::column(lane, held), chunk);
      }
    }
#pragma unroll
    for (int down = 0; down < kUnitsDown; ++down) {
      Words rows[Unit::kRowsHeld];
#pragma unroll
      for (int held = 0; held < Unit::kRowsHeld; ++held) {
        rows[held] = read(first_row + down * 16, Unit::row(lane, held), chunk);
      }
#pragma unroll
      for (int across = 0; across < kUnitsAcross; ++across) {
        Unit::multiply(sums[down][across], rows, columns[across]);
      }
    }
  }
}

template <class Input, class Epilogue>
KILN_INLINE void tiled_matmul(const Lines<Input>& left, const Lines<Input>& right,
                              const Lines<Input>& twin, i32 depth, i32 batch, i32 row, i32 column,
                              const Epilogue& epilogue) {
#ifdef __CUDA_ARCH__
  extern __shared__ __align__(128) char memory[];
#else
  __shared__ char memory[kSharedBytes] __attribute__((aligned(128)));
#endif
  const u32 wave = threadIdx.x / kWave;
  const u32 lane = threadIdx.x % kWave;
  const u32 first_row = wave / kWavesAcross * kWaveRows;
  const u32 first_column = wave % kWavesAcross * kPatchColumns;

  Copier<Input> copier(left, right, twin, depth);
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) {
    copier.start(memory + stage * kStageBytes);
    copier.finish(memory + stage * kStageBytes);
  }
  WaveSums sums = {};
  u32 ready = 0;
  u32 vacant = (kStages - 1) * kStageBytes;
#pragma unroll 1
  for (i32 done = 0; done < depth; done += kStepDepth) {
    copier.template await<kStages - 2>();
    copier.start(memory + vacant);
    multiply_stage(sums, memory + ready, lane, first_row, first_column);
    copier.finish(memory + vacant);
    vacant = ready;
    ready = ready == (kStages - 1) * kStageBytes ? 0 : ready + kStageBytes;
  }

  // The loop is not unrolled, so that the epilogue is compiled once.
  char* patch = memory + wave * kPatchBytes;
#pragma unroll 1
  for (u32 down = 0; down < kUnitsDown; ++down) {
    copier.template await<0>();
#pragma unroll
    for (int known = 0; known < kUnitsDown; ++known) {
      if (down == known) {
#pragma unroll
        for (int i = 0; i < kUnitsAcross * Unit::kSums; ++i) {
          const int across = i / Unit::kSums;
          const int sum = i % Unit::kSums;
          *in_patch(patch, Unit::sum_row(lane, sum), across * 16 + Unit::sum_column(lane, sum)) =
              sums[known][across][sum];
        }
      }
    }
    __syncthreads();
    finish_patch(patch, lane, batch, row + first_row + down * 16, column + first_column, epilogue);
  }
}
