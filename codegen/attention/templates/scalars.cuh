// How attention in f32 multiplies, with plain multiply-adds. A lane has every fourth row of the
// wave, and a share of the keys and of the channels, so that each vector that it reads from shared
// memory serves several sums.
constexpr int kQueriesHeld = 4;
constexpr int kLanesAcross = kWave / 4;
constexpr int kSumsOfQuery = kSquareSums / kQueriesHeld;
constexpr int kQueryLanesFirst = 1;
constexpr int kQueryLanesEnd = kLanesAcross;
constexpr int kRowsHeld = kUnitsDown * kQueriesHeld;
// A wave's scratch has its queries, and then for each key its rows' weights. The padding puts
// neighbouring lines in different banks.
constexpr int kQueryPitch = (kDepth + kRun) * sizeof(f32);
constexpr int kWeightPitch = (kWaveRows + kRun) * sizeof(f32);
static_assert(kWaveRows * kQueryPitch + kWaveKeys * kWeightPitch == kScratchBytes);

KILN_INLINE constexpr int held_query_of(int sum) {
  return sum / kSumsOfQuery;
}

KILN_INLINE constexpr int sum_of_query(int held, int number) {
  return held * kSumsOfQuery + number;
}

KILN_INLINE u32 query_of(u32 lane, int held) {
  return held * 4 + lane / kLanesAcross;
}

KILN_INLINE u32 other_of(u32 lane, int sum) {
  return sum % kSumsOfQuery * kLanesAcross + lane % kLanesAcross;
}

KILN_INLINE u32 channel_of(u32 lane, int number) {
  return (number / kRun * kLanesAcross + lane % kLanesAcross) * kRun + number % kRun;
}

// Lets a wave's lanes read what the others have stored in shared memory.
KILN_INLINE void meet_wave() {
#ifdef __CUDA_ARCH__
  __syncwarp();
#elif defined(KILN_EMULATOR)
  KILN_EMULATOR_SHUFFLE(0, 0);
#else
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}

KILN_INLINE f32 float_of(const Words& words, int number) {
  return as_f32(number == 0 ? words.x : number == 1 ? words.y : number == 2 ? words.z : words.w);
}

// A wave's two products.
struct Products {
  const u32 lane;
  char* const scratch;

  // `start` gives where one of the wave's rows is in `buffer`. A barrier must follow.
  template <class Start>
  __device__ __attribute__((always_inline)) void load_queries(const Input* buffer,
                                                              const Start& start, i32 width) {
#pragma unroll 2
    for (int held = 0; held < kRowsHeld; ++held) {
      const u32 row = query_of(lane, held);
      const i64 line = start(row);
#pragma unroll
      for (int first = 0; first < kDepth; first += kLanesAcross * kRun) {
        const i32 depth = first + lane % kLanesAcross * kRun;
        if (depth < kDepth) {
          *(Words*)(scratch + row * kQueryPitch + depth * sizeof(f32)) =
              depth < width ? load<16>(buffer, line + depth) : Words{};
        }
      }
    }
  }

  __device__ __attribute__((always_inline)) void multiply_keys(Scores& scores,
                                                               const char* lines) const {
    constexpr int kKeysHeld = kKeyUnits * kSumsOfQuery;
    // Unrolled in full, the loop would outgrow the instruction cache.
#pragma unroll 2
    for (u32 chunk = 0; chunk < kDepth / kRun; ++chunk) {
      Words keys[kKeysHeld];
#pragma unroll
      for (int key = 0; key < kKeysHeld; ++key) {
        keys[key] = *(const Words*)(lines + in_lines<kKeyPitch>(lane % kLanesAcross, chunk) +
                                    key * kLanesAcross * kKeyPitch);
      }
#pragma unroll
      for (int held = 0; held < kRowsHeld; ++held) {
        const Words query =
            *(const Words*)(scratch + query_of(lane, held) * kQueryPitch + chunk * 16);
#pragma unroll
        for (int term = 0; term < kRun; ++term) {
#pragma unroll
          for (int key = 0; key < kKeysHeld; ++key) {
            f32& score = scores[held / kQueriesHeld][key / kSumsOfQuery]
                               [sum_of_query(held % kQueriesHeld, key % kSumsOfQuery)];
            score = fmaf(float_of(query, term), float_of(keys[key], term), score);
          }
        }
      }
    }
  }

  // Where a key's weights are for the rows that this lane has of one square.
  __device__ Words* weights_of(u32 key, int down) const {
    return (Words*)(scratch + kWaveRows * kQueryPitch + key * kWeightPitch) + down * 4 +
           lane / kLanesAcross;
  }

  __device__ __attribute__((always_inline)) void share(const Scores& weights) const {
#pragma unroll
    for (int down = 0; down < kUnitsDown; ++down) {
#pragma unroll
      for (int key = 0; key < kKeyUnits * kSumsOfQuery; ++key) {
        const auto word = [&](int held) {
          return as_u32(weights[down][key / kSumsOfQuery][sum_of_query(held, key % kSumsOfQuery)]);
        };
        *weights_of(key * kLanesAcross + lane % kLanesAcross, down) =
            Words{word(0), word(1), word(2), word(3)};
      }
    }
    meet_wave();
  }

  __device__ __attribute__((always_inline)) void add_values(Sums& sums, const Scores& weights,
                                                            const char* lines) const {
    constexpr int kChunksHeld = kChannels / kRun / kLanesAcross;
    share(weights);
#pragma unroll 1
    for (u32 first = 0; first < kWaveKeys; first += 8) {
#pragma unroll
      for (int key = 0; key < 8; ++key) {
        Words shared[kUnitsDown];
#pragma unroll
        for (int down = 0; down < kUnitsDown; ++down) {
          shared[down] = *weights_of(first + key, down);
        }
#pragma unroll
        for (int chunk = 0; chunk < kChunksHeld; ++chunk) {
          const Words values =
              *(const Words*)(lines + first * kValuePitch + chunk * kLanesAcross * 16 +
                              in_lines<kValuePitch>(key, lane % kLanesAcross));
#pragma unroll
          for (int i = 0; i < kRowsHeld * kRun; ++i) {
            const int down = i / kRun / kQueriesHeld;
            const int held = i / kRun % kQueriesHeld;
            const int number = chunk * kRun + i % kRun;
            f32& sum = sums[down][number / kSumsOfQuery][sum_of_query(held, number % kSumsOfQuery)];
            sum = fmaf(float_of(shared[down], held), float_of(values, i % kRun), sum);
          }
        }
      }
    }
  }
};
