// How attention uses a matrix unit. Both of its products have the queries on one side, and 16 keys
// or channels on the other. That side is chosen so that a lane's sums belong to few queries, and
// are the very weights that it needs for the second product: they never change lanes, but on gfx11.
constexpr bool kQueriesAreRows = Unit::kGroups == 4 && Unit::kRowsHeld == 2;
constexpr int kQueriesHeld = kQueriesAreRows ? 2 : 1;
constexpr int kPiecesHeld = Unit::kRowsHeld;
constexpr int kSumsOfQuery = Unit::kSums / kQueriesHeld;
constexpr int kUnitDepth = Unit::kGroups * 8;
constexpr int kSlices = kDepth / kUnitDepth;
// Lanes that differ only in the bits from this one up to kQueryLanesEnd have the same queries.
constexpr int kQueryLanesFirst = kQueriesAreRows ? 1 : 16;
constexpr int kQueryLanesEnd = kQueriesAreRows ? 4 : kWave;

// Which of a lane's queries a sum belongs to, and the `number`th sum of one.
KILN_INLINE constexpr int held_query_of(int sum) {
  return kQueriesAreRows ? sum / 2 % 2 : 0;
}

KILN_INLINE constexpr int sum_of_query(int held, int number) {
  return kQueriesAreRows ? number / 2 * 4 + held * 2 + number % 2 : number;
}

KILN_INLINE u32 query_of(u32 lane, int held) {
  return Unit::row(lane, held);
}

// The key or channel of a sum.
KILN_INLINE u32 other_of(u32 lane, int sum) {
  return kQueriesAreRows ? Unit::sum_column(lane, sum) : Unit::sum_row(lane, sum);
}

// The channel of a query's `number`th sum, counted over all the squares.
KILN_INLINE u32 channel_of(u32 lane, int number) {
  return number / kSumsOfQuery * 16 + other_of(lane, sum_of_query(0, number % kSumsOfQuery));
}

KILN_INLINE void multiply_queries(f32* sums, const Words* queries, const Words* others) {
  Unit::multiply(sums, kQueriesAreRows ? queries : others, kQueriesAreRows ? others : queries);
}

// The 16 bytes of a line that a lane's piece holds in one slice of the first product. Slices go in
// pairs, so that two lines' pieces lie in different banks.
KILN_INLINE u32 chunk_of(u32 lane, int piece, int slice) {
  const u32 group = Unit::group(lane, piece);
  const bool is_paired = (slice | 1) < kSlices;
  return slice / 2 * 2 * Unit::kGroups + (is_paired ? group * 2 + slice % 2 : group);
}

// Rounds the weights of kUnitDepth keys, and makes them an operand.
KILN_INLINE void pack_operand(Words* pieces, const f32 (*weights)[Unit::kSums], u32 lane) {
#pragma unroll
  for (int held = 0; held < kQueriesHeld; ++held) {
    const auto word = [&](int number) {
      const f32* sums = weights[2 * number / kSumsOfQuery];
      const int first = 2 * number % kSumsOfQuery;
      return pack_weights(sums[sum_of_query(held, first)], sums[sum_of_query(held, first + 1)]);
    };
    pieces[held] = Words{word(0), word(1), word(2), word(3)};
  }
  if constexpr (kPiecesHeld > kQueriesHeld) {
    const Words own = pieces[0];
    const Words other = {from_other_lane(own.x, 16), from_other_lane(own.y, 16),
                         from_other_lane(own.z, 16), from_other_lane(own.w, 16)};
    pieces[0] = lane < 16 ? own : other;
    pieces[kPiecesHeld - 1] = lane < 16 ? other : own;
  }
}

// ldmatrix: each lane names a row of one of four matrices of 8 by 8, and gets from each of them the
// elements of column `lane / 4` in rows `lane % 4 * 2` and the next.
KILN_INLINE Words load_transposed(const char* row, u32 lane) {
  Words words = {};
#ifdef __CUDA_ARCH__
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"((u32)__cvta_generic_to_shared(row))
               : "memory");
#elif defined(KILN_EMULATOR)
  static const char* rows[1024];
  rows[threadIdx.x] = row;
  KILN_EMULATOR_SHUFFLE(0, 0);
  const auto word = [&](int matrix) {
    const char* const* pair = rows + (threadIdx.x - lane) + matrix * 8 + lane % 4 * 2;
    return ((const HalfWord*)pair[0])[lane / 4] | (u32)((const HalfWord*)pair[1])[lane / 4] << 16;
  };
  words = {word(0), word(1), word(2), word(3)};
  KILN_EMULATOR_SHUFFLE(0, 0);
#endif
  return words;
}

// A piece of 16 channels of the kUnitDepth values from `lines` on, in the order of `pack_operand`.
template <int kPitch>
KILN_INLINE Words value_piece(const char* lines, int first_channel, u32 lane, int piece) {
  if constexpr (kQueriesAreRows) {
    return load_transposed(lines + in_lines<kPitch>(lane, first_channel / 8 + piece), lane);
  } else {
    const u32 channel = first_channel + Unit::row(lane, piece);
    const auto element = [&](int term) -> u32 {
      const u32 key =
          term / kSumsOfQuery * 16 + other_of(Unit::group(lane, piece) * 16, term % kSumsOfQuery);
      return *(const HalfWord*)(lines + in_lines<kPitch>(key, channel / 8) + channel % 8 * 2);
    };
    const auto word = [&](int number) {
      return element(2 * number) | element(2 * number + 1) << 16;
    };
    return Words{word(0), word(1), word(2), word(3)};
  }
}

// A wave's two products. Its queries stay in registers.
struct Products {
  const u32 lane;
  char* const scratch;
  Words queries[kUnitsDown][kSlices][kPiecesHeld];

  // `start` gives where one of the wave's rows is in `buffer`.
  template <class Start>
  __device__ __attribute__((always_inline)) void load_queries(const Input* buffer,
                                                              const Start& start, i32 width) {
#pragma unroll
    for (int down = 0; down < kUnitsDown; ++down) {
#pragma unroll
      for (int piece = 0; piece < kPiecesHeld; ++piece) {
        const i64 line = start(down * 16 + Unit::row(lane, piece));
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          const i32 depth = chunk_of(lane, piece, slice) * 8;
          queries[down][slice][piece] = depth < width ? load<16>(buffer, line + depth) : Words{};
        }
      }
    }
  }

  __device__ __attribute__((always_inline)) void multiply_keys(Scores& scores,
                                                               const char* lines) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int unit = 0; unit < kKeyUnits; ++unit) {
        Words pieces[kPiecesHeld];
#pragma unroll
        for (int piece = 0; piece < kPiecesHeld; ++piece) {
          const u32 place =
              in_lines<kKeyPitch>(Unit::row(lane, piece), chunk_of(lane, piece, slice));
          pieces[piece] = *(const Words*)(lines + unit * 16 * kKeyPitch + place);
        }
#pragma unroll
        for (int down = 0; down < kUnitsDown; ++down) {
          multiply_queries(scores[down][unit], queries[down][slice], pieces);
        }
      }
    }
  }

  __device__ __attribute__((always_inline)) void add_values(Sums& sums, const Scores& weights,
                                                            const char* lines) const {
#pragma unroll
    for (int key = 0; key < kWaveKeys; key += kUnitDepth) {
      Words operands[kUnitsDown][kPiecesHeld];
#pragma unroll
      for (int down = 0; down < kUnitsDown; ++down) {
        pack_operand(operands[down], weights[down] + key / 16, lane);
      }
#pragma unroll
      for (int unit = 0; unit < kChannelUnits; ++unit) {
        Words pieces[kPiecesHeld];
#pragma unroll
        for (int piece = 0; piece < kPiecesHeld; ++piece) {
          pieces[piece] =
              value_piece<kValuePitch>(lines + key * kValuePitch, unit * 16, lane, piece);
        }
#pragma unroll
        for (int down = 0; down < kUnitsDown; ++down) {
          multiply_queries(sums[down][unit], operands[down], pieces);
        }
      }
    }
  }
};
