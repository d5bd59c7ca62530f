// A unit is how a wave multiplies 16 rows by 16 columns. Each lane holds 16 bytes of depth from
// kRowsHeld rows and kColumnsHeld columns, and kSums of the sums. Lanes of different groups hold
// different depths. The order of the terms is free, so which depths those are is the caller's
// choice, as long as it is the same on both sides.
//
// This unit needs no matrix instruction. Lanes that differ in bit 0 hold the same columns and those
// that differ in bit 1 the same rows, which halves the cycles of NVIDIA's wide shared loads.
struct Unit {
  static constexpr int kGroups = 1;
  static constexpr int kRowsHeld = 128 / kWave;
  static constexpr int kColumnsHeld = 2;
  static constexpr int kSums = kRowsHeld * kColumnsHeld;

  KILN_INLINE u32 group(u32) { return 0; }
  KILN_INLINE u32 row(u32 lane, int held) {
    return (lane % 2 | lane / 16 * 2) + held * (kWave / 8);
  }
  KILN_INLINE u32 column(u32 lane, int held) { return lane / 2 % 8 + held * 8; }
  KILN_INLINE u32 sum_row(u32 lane, int sum) { return row(lane, sum / kColumnsHeld); }
  KILN_INLINE u32 sum_column(u32 lane, int sum) { return column(lane, sum % kColumnsHeld); }

  KILN_INLINE f32 add_product(f32 sum, f32 a, f32 b) { return fmaf(a, b, sum); }
  KILN_INLINE f64 add_product(f64 sum, f64 a, f64 b) { return fma(a, b, sum); }
  KILN_INLINE i32 add_product(i32 sum, i32 a, i32 b) { return (u32)sum + (u32)a * (u32)b; }
  KILN_INLINE i64 add_product(i64 sum, i64 a, i64 b) { return (u64)sum + (u64)a * (u64)b; }

  KILN_INLINE void multiply(Sum (&sums)[kSums], const Words (&rows)[kRowsHeld],
                            const Words (&columns)[kColumnsHeld]) {
#pragma unroll
    for (int term = 0; term < 16 / kInputBytes; ++term) {
#pragma unroll
      for (int sum = 0; sum < kSums; ++sum) {
        sums[sum] = add_product(sums[sum], element_of(rows[sum / kColumnsHeld], term),
                                element_of(columns[sum % kColumnsHeld], term));
      }
    }
  }
};
