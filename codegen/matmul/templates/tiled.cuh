// A matmul for any GPU. A block has one tile, which its waves share out. The operands come through
// a ring of stages in shared memory. tile_units.cuh or tile_scalar.cuh comes before this.
template <class Input, class Finder, class Epilogue>
KILN_INLINE void tiled_matmul(const Lines<Input>& left, const Lines<Input>& right,
                              const Lines<Input>& twin, i32 depth, i32 batch, i32 row, i32 column,
                              const Finder& find, const Epilogue& epilogue) {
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
    copier.start(memory + stage * kStageBytes, 0, 1, left, find);
    copier.finish(memory + stage * kStageBytes);
    commit_copies();
  }
  await_copies<kStages - 2>();

  // A stage is multiplied in slices, each of which is read during the one before, across the
  // barrier too. The copies start in the first kCopyParts of them.
  const Reader reader(lane, first_row, first_column);
  WaveSums sums = {};
  Factors next;
  reader.read(next, memory, 0);
  u32 ready = 0;
  u32 vacant = (kStages - 1) * kStageBytes;
#pragma unroll 1
  for (i32 done = 0; done < depth; done += kStepDepth) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Factors factors = next;
      if (slice + 1 < kSlices) {
        reader.read(next, memory + ready, slice + 1);
      }
      if (slice < kCopyParts) {
        copier.start(memory + vacant, slice, kCopyParts, left, find);
      }
      if (slice + 1 == kSlices) {
        copier.finish(memory + vacant);
        commit_copies();
        await_copies<kStages - 2>();
        vacant = ready;
        ready = ready == (kStages - 1) * kStageBytes ? 0 : ready + kStageBytes;
        reader.read(next, memory + ready, 0);
      }
      multiply_slice(sums, factors, slice);
    }
  }

  // The loop is not unrolled, so that the epilogue is compiled once.
  char* patch = memory + wave * kPatchBytes;
#pragma unroll 1
  for (u32 down = 0; down < kUnitsDown; ++down) {
    await_copies<0>();
#pragma unroll
    for (int known = 0; known < kUnitsDown; ++known) {
      if (down == known) {
        fill_patch(patch, sums, known, lane);
      }
    }
    __syncthreads();
    finish_patch(patch, lane, batch, row + first_row + down * 16, column + first_column, epilogue);
  }
}
