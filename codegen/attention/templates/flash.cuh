// Attention on any GPU. A block has a tile of rows, whose queries it keeps, and the keys and values
// come through a ring of stages in shared memory. Waves share out the rows and, where there are
// few, as in decoding, the keys of each stage too.

template <class Combine>
KILN_INLINE f32 across_query(f32 value, const Combine& combine) {
#pragma unroll
  for (int bits = kQueryLanesFirst; bits < kQueryLanesEnd; bits *= 2) {
    value = combine(value, as_f32(from_other_lane(as_u32(value), bits)));
  }
  return value;
}

// Keys or values: lines of `width` elements, which is a multiple of kRun.
struct Lines {
  const Input* buffer;
  i64 start;
  i64 stride;
  i32 width;
};

// Starts the copy of a stage's lines. What is past `end` or the width becomes zeros, and is not
// read.
template <int kPitch, int kWidth>
KILN_INLINE void start_lines(char* stage, const Lines& lines, i32 first, i32 end) {
  constexpr int kLinesAtOnce = kThreads / 8;
  const u32 own_line = threadIdx.x / 8;
  const u32 own_chunk = threadIdx.x % 8;
  const i64 own_start = lines.start + (first + (i32)own_line) * lines.stride + own_chunk * kRun;
#ifdef KILN_COPIES_AHEAD
#pragma unroll
#else
#pragma unroll 2  // What is on its way takes registers.
#endif
  for (int line = 0; line < kStageKeys; line += kLinesAtOnce) {
#pragma unroll
    for (int chunk = 0; chunk < kWidth / kRun; chunk += 8) {
      if (kStageKeys < kLinesAtOnce && own_line >= kStageKeys) {
        continue;
      }
      const bool exists =
          (i32)own_line + line < end - first && (i32)(own_chunk + chunk) * kRun < lines.width;
      const i64 offset = own_start + line * lines.stride + chunk * kRun;
      char* place = stage + in_lines<kPitch>(own_line + line % 8, own_chunk) +
                    line / 8 * 8 * kPitch + chunk * 16;
#ifdef KILN_COPIES_AHEAD
      start_copy<16>(place, lines.buffer + (exists ? offset : lines.start), exists ? 16 : 0);
#else
      *(Words*)place = exists ? load<16>(lines.buffer, offset) : Words{};
#endif
    }
  }
}

// One wave's rows, and their softmax over the keys so far.
template <class AllHooks>
struct WaveRows {
  const AllHooks& hooks;
  const i32 batch;
  const i32 first_row;
  const u32 lane;
  Products products;
  TileKeys keys;
  KeyRange bounds[kUnitsDown][kQueriesHeld];
  f32 highest[kUnitsDown][kQueriesHeld];
  f32 totals[kUnitsDown][kQueriesHeld];  // Each lane has a part.
  Sums sums;

  __device__ i32 row_of(int down, int held) const {
    return first_row + down * 16 + query_of(lane, held);
  }

  template <class Start>
  __device__ __attribute__((always_inline)) void begin(const Input* buffer, const Start& start,
                                                       i32 width) {
    keys = hooks.tile_keys(batch, first_row, first_row + kWaveRows - 1);
    products.load_queries(buffer, [&](i32 row) { return start(batch, first_row + row); }, width);
#pragma unroll
    for (int down = 0; down < kUnitsDown; ++down) {
#pragma unroll
      for (int held = 0; held < kQueriesHeld; ++held) {
        bounds[down][held] = hooks.row_keys(batch, row_of(down, held));
        highest[down][held] = kLowestScore;
      }
    }
  }

  template <class Visit>
  __device__ __attribute__((always_inline)) void for_each_score(i32 first_key,
                                                                const Visit& visit) const {
#pragma unroll
    for (int number = 0; number < kUnitsDown * kKeyUnits * kSquareSums; ++number) {
      const int sum = number % kSquareSums;
      const int unit = number / kSquareSums % kKeyUnits;
      visit(number, number / kSquareSums / kKeyUnits, unit, sum,
            first_key + unit * 16 + (i32)other_of(lane, sum));
    }
  }

  // Turns the scores into weights, and brings what was summed before to their scale.
  __device__ __attribute__((always_inline)) void weigh(Scores& scores) {
#pragma unroll
    for (int query = 0; query < kUnitsDown * kQueriesHeld; ++query) {
      const int down = query / kQueriesHeld;
      const int held = query % kQueriesHeld;
      f32 top = highest[down][held];
#pragma unroll
      for (int i = 0; i < kKeyUnits * kSumsOfQuery; ++i) {
        top = fmaxf(top, scores[down][i / kSumsOfQuery][sum_of_query(held, i % kSumsOfQuery)]);
      }
      top = across_query(top, [](f32 a, f32 b) { return fmaxf(a, b); });
      const f32 fading = weight_of(highest[down][held], top);
      highest[down][held] = top;
      totals[down][held] *= fading;
#pragma unroll
      for (int i = 0; i < kKeyUnits * kSumsOfQuery; ++i) {
        f32& score = scores[down][i / kSumsOfQuery][sum_of_query(held, i % kSumsOfQuery)];
        score = weight_of(score, top);
        totals[down][held] += score;
      }
#pragma unroll
      for (int i = 0; i < kChannelUnits * kSumsOfQuery; ++i) {
        sums[down][i / kSumsOfQuery][sum_of_query(held, i % kSumsOfQuery)] *= fading;
      }
    }
  }

  // Takes in kWaveKeys keys. `kept` is what the residue is known to do to them.
  __device__ __attribute__((always_inline)) void attend(const char* key_lines,
                                                        const char* value_lines, i32 first_key,
                                                        Kept kept) {
    if (first_key >= keys.needed.end || first_key + kWaveKeys <= keys.needed.first) {
      return;
    }
    const bool is_partial = kept != Kept::all || first_key < keys.common.first ||
                            first_key + kWaveKeys > keys.common.end;
    const auto is_within = [&](int down, int sum, i32 key) {
      const KeyRange& own = bounds[down][held_query_of(sum)];
      return (!kBoundsFirst || key >= own.first) && key < own.end;
    };
    u64 counted = 0;
    if (kHasResidue && is_partial) {
      for_each_score(first_key, [&](int number, int down, int, int sum,
                                    i32 key) __attribute__((always_inline)) {
        const bool keeps = hooks.keeps(batch, row_of(down, held_query_of(sum)), key);
        counted |= (u64)(keeps && is_within(down, sum, key)) << number;
      });
      if (!in_any_lane(counted != 0)) {
        return;
      }
    }
    Scores scores = {};
    products.multiply_keys(scores, key_lines);
    for_each_score(first_key,
                   [&](int, int down, int unit, int sum, i32 key) __attribute__((always_inline)) {
                     f32& score = scores[down][unit][sum];
                     score = hooks.score(batch, row_of(down, held_query_of(sum)), key, score);
                   });
    if (is_partial) {
      for_each_score(first_key, [&](int number, int down, int unit, int sum,
                                    i32 key) __attribute__((always_inline)) {
        const bool counts = kHasResidue ? (counted >> number & 1) != 0 : is_within(down, sum, key);
        scores[down][unit][sum] = counts ? scores[down][unit][sum] : masked_score();
      });
    }
    weigh(scores);
    products.add_values(sums, scores, value_lines);
  }

  // A patch has 16 rows of kPatchPitch: the channels' sums, the highest score and the total.
  __device__ __attribute__((always_inline)) void fill_patch(f32* patch, int down) const {
#pragma unroll
    for (int held = 0; held < kQueriesHeld; ++held) {
      f32* row = patch + query_of(lane, held) * kPatchPitch;
#pragma unroll
      for (int i = 0; i < kChannelUnits * kSumsOfQuery; ++i) {
        const int sum = sum_of_query(held, i % kSumsOfQuery);
        row[channel_of(lane, i)] = sums[down][i / kSumsOfQuery][sum];
      }
      const f32 total = across_query(totals[down][held], [](f32 a, f32 b) { return a + b; });
      if ((lane & (kQueryLanesEnd - kQueryLanesFirst)) == 0) {
        row[kChannels] = highest[down][held];
        row[kChannels + 1] = total;
      }
    }
  }
};

// Joins the patches of the waves that shared out the keys, and runs the epilogue on whole vectors.
template <class AllHooks>
KILN_INLINE void finish_patches(const f32* patches, const AllHooks& hooks, i32 batch, i32 first_row,
                                i32 first_channel) {
  constexpr int kVectors = kChannels / kLanes;
  constexpr int kPatchSize = 16 * kPatchPitch;
#pragma unroll 1
  for (u32 item = threadIdx.x; item < kWavesDown * 16 * kVectors; item += kThreads) {
    const u32 vector = item % kVectors;
    const u32 row = item / kVectors % 16;
    const u32 wave_down = item / kVectors / 16;
    const f32* parts = patches + wave_down * kWavesAcross * kPatchSize + row * kPatchPitch;
    f32 highest = parts[kChannels];
#pragma unroll
    for (int part = 1; part < kWavesAcross; ++part) {
      highest = fmaxf(highest, parts[part * kPatchSize + kChannels]);
    }
    f32 total = 0;
    f32 results[kLanes] = {};
#pragma unroll
    for (int part = 0; part < kWavesAcross; ++part) {
      const f32* own = (const f32*)__builtin_assume_aligned(parts + part * kPatchSize, 16);
      const f32 share = kWavesAcross == 1 ? 1 : weight_of(own[kChannels], highest);
      total += share * own[kChannels + 1];
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        results[i] += share * own[vector * kLanes + i];
      }
    }
    const f32 inverse = inverse_of_total(total);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      results[i] *= inverse;
    }
    hooks.finish(batch, first_row + wave_down * kWaveRows + row, first_channel / kLanes + vector,
                 results, highest, total);
  }
}

// The block's work: a tile of rows and channels, and part `split` of the keys that those need.
struct Task {
  i32 batch;
  i32 first_row;
  i32 first_channel;
  i32 split;
  i32 splits;
};

template <class Start, class AllHooks>
KILN_INLINE void flash_attention(const Task& task, const Input* queries, const Start& query_start,
                                 const Lines& keys, const Lines& values, const AllHooks& hooks) {
#ifdef __CUDA_ARCH__
  extern __shared__ __align__(128) char memory[];
#else
  __shared__ char memory[kSharedBytes] __attribute__((aligned(128)));
#endif
  const i32 last_row = task.first_row + kTileRows - 1;
  const KeyRange needed = hooks.tile_keys(task.batch, task.first_row, last_row).needed;
  const i32 first_step = needed.first / kStageKeys;
  const i32 steps = needed.end > needed.first ? (needed.end - 1) / kStageKeys + 1 - first_step : 0;
  const i32 begin = (first_step + steps * task.split / task.splits) * kStageKeys;
  const i32 end = (first_step + steps * (task.split + 1) / task.splits) * kStageKeys;
  const auto kept_from = [&](i32 key) __attribute__((always_inline)) {
    return hooks.keeps_block(task.batch, task.first_row, last_row, key, key + kStageKeys - 1);
  };
  const auto next_from = [&](i32 key) __attribute__((always_inline)) {
    while (kHasResidue && key < end && kept_from(key) == Kept::none) {
      key += kStageKeys;
    }
    return key;
  };
  i32 fetched = begin;
  const auto fetch = [&](char* stage) __attribute__((always_inline)) {
    fetched = next_from(fetched);
    if (fetched < end) {
      start_lines<kKeyPitch, kDepth>(stage, keys, fetched, needed.end);
      start_lines<kValuePitch, kChannels>(stage + kStageKeys * kKeyPitch, values, fetched,
                                          needed.end);
      fetched += kStageKeys;
    }
    commit_copies();
  };
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) {
    fetch(memory + stage * kStageBytes);
  }

  const u32 wave = threadIdx.x / kWave;
  const u32 own_keys = wave % kWavesAcross * kWaveKeys;
  const u32 lane = threadIdx.x % kWave;
  WaveRows<AllHooks> rows = {hooks,
                             task.batch,
                             task.first_row + (i32)(wave / kWavesAcross) * kWaveRows,
                             lane,
                             {lane, memory + kStages * kStageBytes + wave * kScratchBytes}};
  rows.begin(queries, query_start, keys.width);
  u32 ready = 0;
  u32 vacant = (kStages - 1) * kStageBytes;
#pragma unroll 1
  for (i32 key = next_from(begin); key < end; key = next_from(key + kStageKeys)) {
    await_copies<kStages - 2>();
    fetch(memory + vacant);
    const char* stage = memory + ready;
    rows.attend(stage + own_keys * kKeyPitch,
                stage + kStageKeys * kKeyPitch + own_keys * kValuePitch, key + own_keys,
                kept_from(key));
    vacant = ready;
    ready = ready == (kStages - 1) * kStageBytes ? 0 : ready + kStageBytes;
  }

  // The loop is not unrolled, so that the epilogue is compiled once.
#pragma unroll 1
  for (int down = 0; down < kUnitsDown; ++down) {
    await_copies<0>();
#pragma unroll
    for (int known = 0; known < kUnitsDown; ++known) {
      if (down == known) {
        rows.fill_patch((f32*)memory + wave * 16 * kPatchPitch, known);
      }
    }
    __syncthreads();
    finish_patches((const f32*)memory, hooks, task.batch, task.first_row + down * 16,
                   task.first_channel);
  }
}
