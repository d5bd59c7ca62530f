// What every attention template shares. A score counts if its key is within its row's bounds and
// the residue of the mask keeps it. Its weight is `exp2((score - highest) * kExponentFactor)`.

// Both are between 0 and the length in use, and there is no key if `end <= first`.
struct KeyRange {
  i32 first;
  i32 end;
};

struct TileKeys {
  KeyRange needed;  // The bounds of each row are within this,
  KeyRange common;  // and this is within them.
};

enum class Kept { none, some, all };

// The generated lambdas. Spans include both ends, and rows and keys may be past the last.
template <class RowKeys, class KeysOfTile, class KeepsBlock, class Keeps, class Score, class Finish>
struct Hooks {
  // (batch, row) -> KeyRange
  const RowKeys& row_keys;
  // (batch, first_row, last_row) -> TileKeys
  const KeysOfTile& tile_keys;
  // (batch, first_row, last_row, first_key, last_key) -> Kept, of the residue alone
  const KeepsBlock& keeps_block;
  // (batch, row, key) -> bool, of the residue alone
  const Keeps& keeps;
  // (batch, row, key, product) -> f32, which lacks the positive kScoreFactor
  const Score& score;
  // (batch, row, vector, results, highest, total), for the kLanes channels from `vector * kLanes`
  // on. The results have been divided by the total. The last two matter only if the keys are split.
  const Finish& finish;
};

template <class... Lambdas>
KILN_INLINE Hooks<Lambdas...> hooks_of(const Lambdas&... lambdas) {
  return {lambdas...};
}

// A row's highest score starts as this, so that a masked one, -inf, is never taken from itself.
constexpr f32 kLowestScore = -0x1.fffffep127f;

KILN_INLINE f32 masked_score() {
  return as_f32(0xff800000u);
}

KILN_INLINE f32 weight_of(f32 score, f32 highest) {
  return fast_exp2((score - highest) * kExponentFactor);
}

// A row with no key gives zeros.
KILN_INLINE f32 inverse_of_total(f32 total) {
  return total == 0 ? 0 : fast_reciprocal(total);
}

KILN_INLINE u32 pack_weights(f32 low, f32 high) {
  return kIsBf16 ? pack_bf16(low, high) : pack_f16(low, high);
}

// The relative error is under 2^-10.9.
KILN_INLINE f32 fast_tanh(f32 x) {
#if __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
#else
  // Near 0 the quotient would cancel, and two terms of the series are enough.
  const f32 far = 1 - 2 * fast_reciprocal(1 + fast_exp2(x * 2.88539f));
  return fabsf(x) < 0.125f ? x - x * x * x * 0.333333f : far;
#endif
}
