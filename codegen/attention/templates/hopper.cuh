// Attention on Hopper. Blocks stay for all the work. In each, one warp has the copy engine fetch
// queries and keys and another the values, and two warp groups have 64 rows of a tile each. A group
// takes the softmax of one block of keys while the tensor cores add up the values of the block
// before, and the groups take turns to start their products, so that those units are never idle.
constexpr int kGroupRows = 64;
constexpr int kTileRows = 2 * kGroupRows;
constexpr int kConsumerWarps = 8;
constexpr int kPanel = 64;  // The elements in one line of the swizzle.
constexpr int kLineBytes = 128;
constexpr int kDepthPanels = (kDepth + kPanel - 1) / kPanel;
constexpr int kChannelPanels = (kChannels + kPanel - 1) / kPanel;
constexpr int kSquareBytes = kPanel * kLineBytes;
constexpr int kQueryBytes = kDepthPanels * kTileRows * kLineBytes;
constexpr int kKeyBytes = kDepthPanels * kBlockKeys * kLineBytes;
constexpr int kValueBytes = kChannelPanels * kBlockKeys * kLineBytes;
constexpr int kKeysOffset = kQueryStages * kQueryBytes;
constexpr int kValuesOffset = kKeysOffset + kStages * kKeyBytes;
constexpr int kPatchesOffset = kValuesOffset + kStages * kValueBytes;
constexpr int kBarriersOffset = kPatchesOffset + kConsumerWarps * kPatchBytes;
constexpr int kAllStages = kQueryStages + 2 * kStages;

// A place in a ring of kCount stages, whose barriers are the kFirstBarrier-th pair and on.
template <int kCount, int kOffset, int kBytes, int kFirstBarrier>
struct Ring {
  u32 memory;
  u32 stage = 0;
  u32 parity = 0;

  __device__ u32 offset() const { return kOffset + stage * kBytes; }
  __device__ u32 tile() const { return memory + offset(); }
  __device__ u32 filled() const { return memory + kBarriersOffset + (kFirstBarrier + stage) * 16; }
  __device__ u32 emptied() const { return filled() + 8; }
  __device__ void await_filled() const { barrier_wait(filled(), parity); }
  __device__ void await_emptied() const { barrier_wait(emptied(), parity ^ 1); }

  __device__ void advance() {
    if (++stage == kCount) {
      stage = 0;
      parity ^= 1;
    }
  }

  __device__ void release() {
    if (threadIdx.x % kWave == 0) {
      barrier_arrive(emptied());
    }
    advance();
  }
};

using QueryRing = Ring<kQueryStages, 0, kQueryBytes, 0>;
using KeyRing = Ring<kStages, kKeysOffset, kKeyBytes, kQueryStages>;
using ValueRing = Ring<kStages, kValuesOffset, kValueBytes, kQueryStages + kStages>;

// Where a batch is along a tensor map's last two axes.
struct Head {
  i32 inner;
  i32 outer;
};

struct Problem {
  u32 batches;
  u32 tiles;  // Of one batch.
};

// A tile of rows and the blocks of keys that it needs. A whole warp must ask together.
template <class AllHooks>
struct Tile {
  const AllHooks& hooks;
  const i32 batch;
  const i32 row;
  const TileKeys keys = hooks.tile_keys(batch, row, row + kTileRows - 1);
  const i32 end = keys.needed.end > keys.needed.first ? keys.needed.end : 0;

  __device__ __attribute__((always_inline)) Kept kept(i32 key) const {
    return hooks.keeps_block(batch, row, row + kTileRows - 1, key, key + kBlockKeys - 1);
  }

  // The first block from `key` on that may count; at least `end` if there is none.
  __device__ __attribute__((always_inline)) i32 block_from(i32 key) const {
    for (; kHasResidue && key < end; key += kWave * kBlockKeys) {
      const i32 own = key + threadIdx.x % kWave * kBlockKeys;
      if (const u32 wanted = __ballot_sync(~0u, own < end && kept(own) != Kept::none)) {
        return key + (__ffs(wanted) - 1) * kBlockKeys;
      }
    }
    return key;
  }

  // A tile with no key takes block 0 all the same, and its mask leaves nothing of that.
  __device__ __attribute__((always_inline)) i32 first_block() const {
    const i32 key = block_from(keys.needed.first / kBlockKeys * kBlockKeys);
    return key < end ? key : 0;
  }

  __device__ __attribute__((always_inline)) i32 next_block(i32 key) const {
    return block_from(max(key + kBlockKeys, keys.needed.first / kBlockKeys * kBlockKeys));
  }

  __device__ __attribute__((always_inline)) bool is_whole(i32 key) const {
    return key >= keys.common.first && key + kBlockKeys <= keys.common.end &&
           (!kHasResidue || kept(key) == Kept::all);
  }
};

// Blocks work through a few batches at a time, whose keys then stay in the cache. With kPairs, a
// block takes a tile from each end of the rows, which evens out the work of a causal mask.
template <class AllHooks, class Visit>
KILN_INLINE void for_each_tile(const Problem& problem, const AllHooks& hooks, const Visit& visit) {
  const u32 in_batch = kPairs ? (problem.tiles + 1) / 2 : problem.tiles;
#pragma unroll 1
  for (u32 task = blockIdx.x; task < problem.batches * in_batch; task += gridDim.x) {
    const u32 early = task % in_batch;
    u32 number = problem.tiles - 1 - early;
#pragma unroll 1
    for (bool is_last = false; !is_last; number = early) {
      is_last = !kPairs || number == early;
      visit(Tile<AllHooks>{hooks, (i32)(task / in_batch), (i32)number * kTileRows});
    }
  }
}

template <int kLines, class AnyRing>
KILN_INLINE void fetch_lines(AnyRing& ring, const TensorMap& map, i32 line, const Head& head) {
  ring.await_emptied();
  if (threadIdx.x % kWave == 0) {
    barrier_expect(ring.filled(), kDepthPanels * kLines * kLineBytes);
#pragma unroll
    for (int panel = 0; panel < kDepthPanels; ++panel) {
      copy_box<1>(ring.tile() + panel * kLines * kLineBytes, ring.filled(), map, panel * kPanel,
                  line, head.inner, head.outer);
    }
  }
  __syncwarp();
  ring.advance();
}

// Values lie in squares of 64 keys by 64 channels, with those of the same keys side by side.
KILN_INLINE void fetch_values(u32 to, u32 barrier, const TensorMap& map, i32 key,
                              const Head& head) {
  if (threadIdx.x % kWave == 0) {
    barrier_expect(barrier, kValueBytes);
#pragma unroll
    for (int square = 0; square < kValueBytes / kSquareBytes; ++square) {
      copy_box<1>(to + square * kSquareBytes, barrier, map, square % kChannelPanels * kPanel,
                  key + square / kChannelPanels * kPanel, head.inner, head.outer);
    }
  }
  __syncwarp();
}

// What lies past the length in use may be NaN, which a weight of 0 would not hide.
KILN_INLINE void clear_values(char* values, i32 first_line) {
  constexpr int kInLine = kLineBytes / sizeof(Words);
#pragma unroll 1
  for (u32 number = threadIdx.x % kWave; number < kValueBytes / sizeof(Words); number += kWave) {
    const u32 square = number / (kPanel * kInLine);
    if ((i32)(square / kChannelPanels * kPanel + number / kInLine % kPanel) >= first_line) {
      ((Words*)values)[number] = Words{};
    }
  }
  publish_stores();
  __syncwarp();
}

// A warp's 16 rows. Number 4j + 2h + e of its scores or sums is in row lane / 4 + 8h, and column
// 8j + 2(lane % 4) + e.
struct WarpRows {
  static constexpr int kScores = kBlockKeys / 2;
  static constexpr int kSums = kChannels / 2;
  // Up to this, the rounding of a scaled score is far below that of its weight.
  static constexpr f32 kLargestScaled = 0x1p10f;

  f32 scores[kScores];
  u32 weights[kScores / 2];
  f32 sums[kSums];
  f32 highest[2];
  f32 totals[2];  // Each lane has a part.
  f32 fading[2];  // What the sums so far are to be multiplied by.
  KeyRange bounds[2];
  i32 row;

  template <class AnyTile>
  __device__ __attribute__((always_inline)) void begin(const AnyTile& tile, u32 warp) {
    row = tile.row + warp * kPatchRows + threadIdx.x % kWave / 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      highest[half] = kLowestScore;
      totals[half] = 0;
      bounds[half] = tile.hooks.row_keys(tile.batch, row + 8 * half);
    }
#pragma unroll
    for (f32& sum : sums) {
      sum = 0;
    }
  }

  __device__ __attribute__((always_inline)) void start_scores(u32 queries, u32 keys) {
    const u64 left = describe_tile(queries);
    const u64 right = describe_tile(keys);
    begin_products();
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += 16) {
      const int panel = depth / kPanel * kLineBytes;
      const int within = depth % kPanel * 2;
      multiply_keys(scores, left + (panel * kTileRows + within >> 4),
                    right + (panel * kBlockKeys + within >> 4), depth > 0);
    }
    commit_products();
  }

  __device__ __attribute__((always_inline)) void start_sums(u32 values) {
    const u64 right = describe_tile(values);
    pin_all(sums);
    pin_all(weights);
    begin_products();
#pragma unroll
    for (int key = 0; key < kBlockKeys; key += 16) {
      const int offset = key / kPanel * kChannelPanels * kSquareBytes + key % kPanel * kLineBytes;
      multiply_values(sums, weights + key / 4, right + (offset >> 4), true);
    }
    commit_products();
  }

  template <class AnyTile>
  __device__ __attribute__((always_inline)) void score_and_mask(const AnyTile& tile,
                                                                i32 first_key) {
    const i32 own_key = first_key + threadIdx.x % 4 * 2;
    pin_all(scores);
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] =
          tile.hooks.score(tile.batch, row + i / 2 % 2 * 8, own_key + i / 4 * 8 + i % 2, scores[i]);
    }
    if (tile.is_whole(first_key)) {
      return;
    }
    // A user's mask may be long, so only a few copies of it are compiled.
    u64 kept = 0;
#pragma unroll 1
    for (int first = 0; kHasResidue && first < kScores; first += 8) {
      u32 bits = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const i32 key = own_key + 2 * first + i / 4 * 8 + i % 2;
        bits |= (u32)tile.hooks.keeps(tile.batch, row + i / 2 % 2 * 8, key) << i;
      }
      kept |= (u64)bits << first;
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      const int half = i / 2 % 2;
      const int step = i / 4 * 8 + i % 2;
      const bool counts = (!kBoundsFirst || step >= bounds[half].first - own_key) &&
                          step < bounds[half].end - own_key &&
                          (!kHasResidue || (kept >> i & 1) != 0);
      scores[i] = counts ? scores[i] : masked_score();
    }
  }

  // Turns the scores into weights, still in f32.
  __device__ __attribute__((always_inline)) void weigh() {
    // Two chains a row hide each other's latency.
    f32 tops[4] = {highest[0], scores[1], highest[1], scores[3]};
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      tops[i % 4] = fmaxf(tops[i % 4], scores[i]);
    }
    f32 scaled[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      f32 top = fmaxf(tops[2 * half], tops[2 * half + 1]);
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
      fading[half] = weight_of(highest[half], top);
      highest[half] = top;
      scaled[half] = top * kExponentFactor;
      totals[half] *= fading[half];
    }
    if (__any_sync(~0u, fmaxf(fabsf(scaled[0]), fabsf(scaled[1])) > kLargestScaled)) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) {
        scores[i] -= highest[i / 2 % 2];
      }
      scaled[0] = 0;
      scaled[1] = 0;
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = fast_exp2(fmaf(scores[i], kExponentFactor, -scaled[i / 2 % 2]));
      totals[i / 2 % 2] += scores[i];
    }
    pin_all(scores);
  }

  __device__ __attribute__((always_inline)) void round_weights() {
#pragma unroll
    for (int i = 0; i < kScores; i += 2) {
      weights[i / 2] = pack_weights(scores[i], scores[i + 1]);
    }
  }

  __device__ __attribute__((always_inline)) void scale_sums(const f32 (&factors)[2]) {
    pin_all(sums);
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      sums[i] *= factors[i / 2 % 2];
    }
  }

  template <class AnyTile>
  __device__ __attribute__((always_inline)) void finish(char* patch, const AnyTile& tile,
                                                        u32 warp) {
    f32 inverses[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const f32 pair = totals[half] + __shfl_xor_sync(~0u, totals[half], 1);
      inverses[half] = inverse_of_total(pair + __shfl_xor_sync(~0u, pair, 2));
    }
    scale_sums(inverses);
    const auto epilogue = [&](i32 batch, i32 first_row, i32 vector, const f32* results)
                              __attribute__((always_inline)) {
#pragma unroll
                                for (int point = 0; point < kPoints; ++point) {
                                  tile.hooks.finish(batch, first_row + point * kPointRows, vector,
                                                    results + point * kLanes, 0, 1);
                                }
                              };
    // The loop is not unrolled, so that the epilogue is compiled once.
#pragma unroll 1
    for (int panel = 0; panel < kChannelPanels; ++panel) {
#pragma unroll
      for (int known = 0; known < kChannelPanels; ++known) {
        if (panel == known) {
          fill_patch(patch, known * kPanel / 2);
        }
      }
      __syncwarp();
      finish_patch(patch, threadIdx.x % kWave, tile.batch, tile.row + warp * kPatchRows,
                   panel * kPanel, epilogue);
      __syncwarp();
    }
  }

  // The epilogue ignores the part of the last panel that is past the channels.
  __device__ __attribute__((always_inline)) void fill_patch(char* patch, int first) const {
    const u32 lane = threadIdx.x % kWave;
#pragma unroll
    for (int i = 0; i < kPanel / 2 && first + i < kSums; i += 2) {
      *(WordPair*)in_patch(patch, lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2) = {
          as_u32(sums[first + i]), as_u32(sums[first + i + 1])};
    }
  }
};

template <class AllHooks>
KILN_INLINE void consume(u32 memory, char* patch, u32 warp, const Problem& problem,
                         const AllHooks& hooks) {
  const u32 group = warp / 4;
  QueryRing queries = {memory};
  KeyRing keys = {memory};
  ValueRing values = {memory};
  if (group == 1) {
    give_turn(1);
  }
  for_each_tile(problem, hooks, [&](const auto& tile) __attribute__((always_inline)) {
    const u32 own_queries = queries.tile() + group * kGroupRows * kLineBytes;
    WarpRows rows;
    rows.begin(tile, warp);
    i32 key = tile.first_block();
    queries.await_filled();
    keys.await_filled();
    rows.start_scores(own_queries, keys.tile());
    await_products<0>();
    keys.release();
    rows.score_and_mask(tile, key);
    rows.weigh();
    rows.round_weights();
#pragma unroll 1
    for (key = tile.next_block(key); key < tile.end; key = tile.next_block(key)) {
      keys.await_filled();
      values.await_filled();
      await_turn(1 + group);
      rows.start_scores(own_queries, keys.tile());
      rows.start_sums(values.tile());
      give_turn(2 - group);
      await_products<1>();
      keys.release();
      rows.score_and_mask(tile, key);
      rows.weigh();
      await_products<0>();
      values.release();
      rows.round_weights();
      rows.scale_sums(rows.fading);
    }
    queries.release();
    values.await_filled();
    rows.start_sums(values.tile());
    await_products<0>();
    values.release();
    rows.finish(patch, tile, warp);
  });
  if (group == 0) {
    await_turn(1);
  }
}

// Each of the three hooks takes a batch, and gives the Head of its map.
template <class QueryHead, class KeyHead, class ValueHead, class AllHooks>
KILN_INLINE void hopper_attention(const TensorMap& query_map, const QueryHead& query_head,
                                  const TensorMap& key_map, const KeyHead& key_head,
                                  const TensorMap& value_map, const ValueHead& value_head,
                                  const Problem& problem, const AllHooks& hooks) {
  extern __shared__ __align__(1024) char bytes[];
  const u32 memory = (u32)__cvta_generic_to_shared(bytes);
  // The shuffle tells the compiler that the whole warp agrees.
  const u32 warp = __shfl_sync(~0u, threadIdx.x / kWave, 0);
  if (threadIdx.x == kConsumerWarps * kWave) {
    prefetch_map(query_map);
    prefetch_map(key_map);
    prefetch_map(value_map);
  }
  // The last pair is for values that must be cleared before they are handed on.
  if (threadIdx.x <= kAllStages) {
    barrier_init(memory + kBarriersOffset + threadIdx.x * 16, 1);
    barrier_init(memory + kBarriersOffset + threadIdx.x * 16 + 8, kConsumerWarps);
    publish_barriers();
  }
  __syncthreads();
  await_predecessor();
  if (warp < kConsumerWarps) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume(memory, bytes + kPatchesOffset + warp * kPatchBytes, warp, problem, hooks);
    return;
  }
  asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  if (warp == kConsumerWarps) {
    QueryRing queries = {memory};
    KeyRing keys = {memory};
    for_each_tile(problem, hooks, [&](const auto& tile) __attribute__((always_inline)) {
      fetch_lines<kTileRows>(queries, query_map, tile.row, query_head(tile.batch));
      const Head head = key_head(tile.batch);
      i32 key = tile.first_block();
      do {
        fetch_lines<kBlockKeys>(keys, key_map, key, head);
        key = tile.next_block(key);
      } while (key < tile.end);
    });
  } else if (warp == kConsumerWarps + 1) {
    ValueRing values = {memory};
    Ring<1, 0, 0, kAllStages> arrival = {memory};
    for_each_tile(problem, hooks, [&](const auto& tile) __attribute__((always_inline)) {
      const Head head = value_head(tile.batch);
      i32 key = tile.first_block();
      do {
        const bool clears = kHasLengths && key + kBlockKeys > tile.end;
        values.await_emptied();
        fetch_values(values.tile(), clears ? arrival.filled() : values.filled(), value_map, key,
                     head);
        if (clears) {
          arrival.await_filled();
          arrival.advance();
          clear_values(bytes + values.offset(), tile.end - key);
          if (threadIdx.x % kWave == 0) {
            barrier_arrive(values.filled());
          }
        }
        values.advance();
        key = tile.next_block(key);
      } while (key < tile.end);
    });
  }
}
