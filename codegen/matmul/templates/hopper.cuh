// A matmul on Hopper. Blocks stay for all the work. In each, one thread has the copy engine fill a
// ring of stages, each 128 bytes of depth, and two warp groups multiply what arrives. They share
// every tile or, if kTakeTurns, have a tile each, so that one multiplies during the other's
// epilogue. The blocks of a cluster have neighbouring tiles, and each loads a part of what they
// have in common.
constexpr int kSlabRows = 64;  // Of one instruction.
constexpr int kTileRows = kSlabRows * kSlabs * (kTakeTurns ? 1 : 2);
constexpr int kSlabSums = kTileColumns * kProducts / 2;
constexpr int kStepBytes = 128;
constexpr int kStepDepth = kStepBytes / kInputBytes;
// A left tile serves kStepsServed steps, more than one if it has a halo; see boxes.hpp. So those
// tiles have a ring of their own, which is long enough to need no barriers but the stages'.
constexpr int kSlabBytes = kSlabLines * kStepBytes;
constexpr int kLeftBytes = kTileRows / kSlabRows * kSlabBytes;
constexpr int kRightBytes = kTileColumns * kStepBytes;
constexpr int kRightsOffset = kLeftTiles * kLeftBytes;
static_assert((kLeftTiles - 1) * kStepsServed + 1 >= kStages);
constexpr int kCluster = kClusterRows * kClusterColumns;
constexpr int kConsumerWarps = 8;
constexpr int kPatchesOffset = kRightsOffset + kStages * kProducts * kRightBytes;
constexpr int kBarriersOffset = kPatchesOffset + kConsumerWarps * kPatchBytes;

struct Problem {
  u32 rows;
  u32 columns;
  u32 steps;  // Of one split.
  u32 splits;
  u32 outer_batches;
  u32 inner_batches;
};

struct Tile {
  u32 batch;  // The split is its outermost part.
  u32 row;
  u32 column;
};

// Tiles go down bands of rows, so that those in progress at once share their operands in the cache.
struct Tiling {
  static constexpr u32 kBand = kBandRows / (kTileRows * kClusterRows);

  u32 down;
  u32 across;
  u32 count;

  __device__ explicit Tiling(const Problem& problem)
      : down((problem.rows - 1) / (kTileRows * kClusterRows) + 1),
        across((problem.columns - 1) / (kTileColumns * kClusterColumns) + 1),
        count(down * across * problem.splits * problem.outer_batches * problem.inner_batches) {}

  __device__ Tile at(u32 number) const {
    const u32 rank = blockIdx.x % kCluster;
    const u32 in_batch = number % (down * across);
    const u32 top = in_batch / (kBand * across) * kBand;
    const u32 in_band = in_batch % (kBand * across);
    const u32 height = min(kBand, down - top);
    return {number / (down * across),
            ((top + in_band % height) * kClusterRows + rank % kClusterRows) * kTileRows,
            (in_band / height * kClusterColumns + rank / kClusterRows) * kTileColumns};
  }
};

// A place in the ring of stages.
struct Ring {
  u32 memory;
  u32 stage = 0;
  u32 parity = 0;
  u32 use = 0;  // Of the left tiles, each of which has kStepsServed in a row.

  __device__ u32 tap() const { return use % kStepsServed; }
  __device__ u32 left() const {
    return memory + (kStepsServed == 1 ? stage : use / kStepsServed) * kLeftBytes;
  }
  __device__ u32 right() const { return memory + kRightsOffset + stage * kProducts * kRightBytes; }
  __device__ u32 filled() const { return memory + kBarriersOffset + stage * 16; }
  __device__ u32 emptied() const { return filled() + 8; }

  __device__ void advance() {
    if (++stage == kStages) {
      stage = 0;
      parity ^= 1;
    }
    use = use + 1 == kLeftTiles * kStepsServed ? 0 : use + 1;
  }

  __device__ void skip(u32 steps) {
    parity ^= (stage + steps) / kStages % 2;
    stage = (stage + steps) % kStages;
    use = (use + steps) % (kLeftTiles * kStepsServed);
  }
};

// Loads this block's part of a tile of kLines rows or columns, which kSharers blocks need. The bits
// of kBatches say along which of the two batch axes the operand varies.
template <int kLines, int kSharers, bool kAlongDepth, int kBatches>
KILN_INLINE void load_tile(u32 to, u32 barrier, const TensorMap& map, u32 line, u32 depth,
                           u32 outer, u32 inner) {
  const u32 part = blockIdx.x % kSharers;
  inner = kBatches & 1 ? inner : 0;
  outer = kBatches & 2 ? outer : 0;
  if constexpr (kAlongDepth) {
    const u32 first = part * (kLines / kSharers);
    copy_box<kSharers>(to + first * kStepBytes, barrier, map, depth, line + first, inner, outer);
  } else {
    const u32 first = part * (kStepDepth / kSharers);
#pragma unroll
    for (int block = 0; block < kLines; block += kStepDepth) {
      copy_box<kSharers>(to + (block + first) * kStepBytes, barrier, map, line + block,
                         depth + first, inner, outer);
    }
  }
}

// In a convolution a block's part of the left tile is a box of the image, which a hook finds, or
// with a halo one for each slab.
template <class Finder>
KILN_INLINE void load_windows(u32 to, u32 barrier, const TensorMap& map, const Finder& find,
                              u32 row, u32 group, u32 step) {
  constexpr int kBoxes = kTileRows / kBoxRows;
#pragma unroll 1
  for (u32 own = 0; own < kBoxes / kClusterColumns; ++own) {
    const u32 box = own * kClusterColumns + blockIdx.x % kClusterColumns;
    i32 source[6];
    find(row / kBoxRows + box, group, step, source);
    copy_box<kClusterColumns>(to + box * (kLeftBytes / kBoxes), barrier, map, source[0], source[1],
                              source[2], source[3]);
  }
}

template <class Finder>
KILN_INLINE void produce(Ring ring, const Problem& problem, const TensorMap& left,
                         const TensorMap& right, const TensorMap& twin, const Finder& find) {
  const Tiling tiling(problem);
  for (u32 number = blockIdx.x / kCluster; number < tiling.count; number += gridDim.x / kCluster) {
    const Tile tile = tiling.at(number);
    const u32 inner = tile.batch % problem.inner_batches;
    u32 outer = tile.batch / problem.inner_batches % problem.outer_batches;
    const u32 split = tile.batch / problem.inner_batches / problem.outer_batches;
#pragma unroll 1
    for (u32 step = 0; step < problem.steps; ++step) {
      const u32 in_whole = split * problem.steps + step;
      const bool loads_left = ring.tap() == 0;
      u32 depth = in_whole * kStepDepth;
      if constexpr (kLeftIsWindows) {
        // The filters' map has a tap's channels for its depth, and the taps for its outer axis.
        i32 source[6];
        find(0, 0, in_whole, source);
        depth = source[4];
        outer = source[5];
      }
      barrier_wait(ring.emptied(), ring.parity ^ 1);
      barrier_expect(ring.filled(),
                     kProducts * kRightBytes +
                         (loads_left ? kLeftBytes - (kTileRows - kRowsLoaded) * kStepBytes : 0));
      if constexpr (!kLeftIsWindows) {
        load_tile<kRowsLoaded, kClusterColumns, kLeftAlongDepth, kLeftBatches>(
            ring.left(), ring.filled(), left, tile.row, depth, outer, inner);
      } else if (loads_left) {
        load_windows(ring.left(), ring.filled(), left, find, tile.row, inner, in_whole);
      }
      load_tile<kTileColumns, kClusterRows, kRightAlongDepth, kRightBatches>(
          ring.right(), ring.filled(), right, tile.column, depth, outer, inner);
      if constexpr (kProducts == 2) {
        load_tile<kTileColumns, kClusterRows, kRightAlongDepth, kTwinBatches>(
            ring.right() + kRightBytes, ring.filled(), twin, tile.column, depth, outer, inner);
      }
      ring.advance();
    }
  }
}

KILN_INLINE void release(u32 barrier) {
  const u32 lane = threadIdx.x % kWave;
  if constexpr (kCluster == 1) {
    if (lane == 0) {
      barrier_arrive(barrier);
    }
  } else if (lane < kCluster) {
    barrier_arrive_in(lane, barrier);
  }
}

// Starts one stage's instructions for one slab of rows: four, unless the rest would have only
// zeros.
KILN_INLINE void start_slab(Sum (&sums)[kSlabSums], const Ring& ring, u32 slab, bool adds) {
  const u64 left =
      describe_tile(ring.left() + slab * kSlabBytes + ring.tap() * kTapPitch * kStepBytes,
                    kGroupPitch * kStepBytes);
  const u64 right = describe_tile(ring.right());
#pragma unroll
  for (int quarter = 0; quarter < kQuarters; ++quarter) {
    multiply_slab(sums, left + quarter * ((kLeftAlongDepth ? 32 : 2048) >> 4),
                  right + quarter * ((kRightAlongDepth ? 32 : 2048) >> 4), adds || quarter > 0);
  }
}

// `issued` is called once the last instruction is on its way.
template <class Issued>
KILN_INLINE void multiply_tile(Sum (&sums)[kSlabs][kSlabSums], Ring& ring, u32 steps,
                               u32 first_slab, const Issued& issued) {
  u32 previous = 0;
#pragma unroll 1
  for (u32 step = 0; step < steps; ++step) {
    barrier_wait(ring.filled(), ring.parity);
    begin_products();
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      start_slab(sums[slab], ring, first_slab + slab, step > 0);
    }
    commit_products();
    await_products<1>();
    if (step > 0) {
      release(previous);
    }
    previous = ring.emptied();
    ring.advance();
  }
  issued();
  await_products<0>();
#pragma unroll
  for (auto& slab : sums) {
    pin_all(slab);
  }
  release(previous);
}

// The tensor cores add fp8 products with too few bits to go on for long, so each stage's sums are
// added up outside them.
KILN_INLINE void multiply_tile_in_runs(Sum (&sums)[kSlabs][kSlabSums], Ring& ring, u32 steps,
                                       u32 first_slab) {
#pragma unroll
  for (int i = 0; i < kSlabs * kSlabSums; ++i) {
    sums[i / kSlabSums][i % kSlabSums] = 0;
  }
  Sum run[kSlabSums];
#pragma unroll 1
  for (u32 step = 0; step < steps; ++step) {
    barrier_wait(ring.filled(), ring.parity);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      pin_all(run);
      begin_products();
      start_slab(run, ring, first_slab + slab, false);
      commit_products();
      await_products<0>();
      pin_all(run);
      if (slab == kSlabs - 1) {
        release(ring.emptied());
      }
#pragma unroll
      for (int i = 0; i < kSlabSums; ++i) {
        sums[slab][i] += run[i];
      }
    }
    ring.advance();
  }
}

// Sum 4j + 2h + e of a slab is in row lane / 4 + 8h of the warp's, and column 8j + 2(lane % 4) + e.
KILN_INLINE void fill_patch(char* patch, const Sum (&sums)[kSlabSums], int first_column) {
  struct alignas(2 * sizeof(Sum)) Pair {
    Sum first, second;
  };
  const u32 lane = threadIdx.x % kWave;
  char* own = (char*)in_patch(patch, lane / 4, lane % 4 * 2);
#pragma unroll
  for (int column = 0; column < kPatchWidth; column += 8) {
    const int in_tile =
        column / kPatchColumns * kTileColumns + first_column + column % kPatchColumns;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first = in_tile / 2 + 2 * half;
      *(Pair*)in_patch(own, 8 * half, column) = {sums[first], sums[first + 1]};
    }
  }
}

// The loop is not unrolled, so that the epilogue is compiled once.
template <class Epilogue>
KILN_INLINE void finish_tile(char* patch, const Sum (&sums)[kSlabs][kSlabSums], const Tile& tile,
                             u32 first_row, const Epilogue& epilogue) {
  constexpr int kAcross = kTileColumns / kPatchColumns;
#pragma unroll 1
  for (u32 number = 0; number < kSlabs * kAcross; ++number) {
#pragma unroll
    for (int known = 0; known < kSlabs * kAcross; ++known) {
      if (number == known) {
        fill_patch(patch, sums[known / kAcross], known % kAcross * kPatchColumns);
      }
    }
    __syncwarp();
    finish_patch(patch, threadIdx.x % kWave, tile.batch,
                 tile.row + first_row + number / kAcross * kSlabRows,
                 tile.column + number % kAcross * kPatchColumns, epilogue);
    __syncwarp();
  }
}

template <class Epilogue>
KILN_INLINE void consume(Ring ring, char* patches, u32 warp, const Problem& problem,
                         const Epilogue& epilogue) {
  const Tiling tiling(problem);
  const u32 group = warp / 4;
  const u32 first_slab = kTakeTurns ? 0 : group * kSlabs;
  const u32 stride = gridDim.x / kCluster;
  u32 number = blockIdx.x / kCluster;
  if (kTakeTurns && group == 1) {
    number += stride;
    ring.skip(problem.steps);
  }
  Sum sums[kSlabs][kSlabSums];
#pragma unroll 1
  for (; number < tiling.count; number += kTakeTurns ? 2 * stride : stride) {
    if constexpr (kSumsInRuns) {
      multiply_tile_in_runs(sums, ring, problem.steps, first_slab);
    } else {
      if (kTakeTurns && number >= stride) {
        await_turn(1 + group);
      }
      multiply_tile(sums, ring, problem.steps, first_slab, [&] {
        if (kTakeTurns && number + stride < tiling.count) {
          give_turn(2 - group);
        }
      });
    }
    finish_tile(patches + warp * kPatchBytes, sums, tiling.at(number),
                first_slab * kSlabRows + warp % 4 * kPatchRows, epilogue);
    if constexpr (kTakeTurns) {
      ring.skip(problem.steps);
    }
  }
}

template <class Finder, class Epilogue>
KILN_INLINE void hopper_matmul(const TensorMap& left, const TensorMap& right, const TensorMap& twin,
                               const Problem& problem, const Finder& find,
                               const Epilogue& epilogue) {
  extern __shared__ __align__(1024) char memory[];
  const Ring ring = {(u32)__cvta_generic_to_shared(memory)};
  // The shuffle tells the compiler that the whole warp agrees.
  const u32 warp = __shfl_sync(~0u, threadIdx.x / kWave, 0);
  if (threadIdx.x == kConsumerWarps * kWave) {
    prefetch_map(left);
    prefetch_map(right);
  }
  if (threadIdx.x < kStages) {
    const Ring place = {ring.memory, threadIdx.x};
    barrier_init(place.filled(), 1);
    barrier_init(place.emptied(), kCluster * kConsumerWarps / (kTakeTurns ? 2 : 1));
    publish_barriers();
  }
  __syncthreads();
  if constexpr (kCluster > 1) {
    meet_cluster();
  }
  await_predecessor();
  if (warp >= kConsumerWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == kConsumerWarps * kWave) {
      produce(ring, problem, left, right, twin, find);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    consume(ring, memory + kPatchesOffset, warp, problem, epilogue);
  }
  if constexpr (kCluster > 1) {
    meet_cluster();  // A block must outlive its partner's arrivals at its barriers.
  }
}
