// The unit of NVIDIA's tensor cores from sm_80 on: mma.sync, on 8 columns at a time.
struct Unit {
  static constexpr int kGroups = 4;
  static constexpr int kRowsHeld = 2;
  static constexpr int kColumnsHeld = 2;
  static constexpr int kSums = 8;

  KILN_INLINE u32 group(u32 lane, int) { return lane % 4; }
  KILN_INLINE u32 row(u32 lane, int held) { return lane / 4 + held * 8; }
  KILN_INLINE u32 column(u32 lane, int held) { return lane / 4 + held * 8; }
  KILN_INLINE u32 sum_row(u32 lane, int sum) { return row(lane, sum / 2 % 2); }
  KILN_INLINE u32 sum_column(u32 lane, int sum) { return sum / 4 * 8 + lane % 4 * 2 + sum % 2; }

#ifdef KILN_EMULATOR
  static void multiply(Sum* sums, const Words* rows, const Words* columns) {
    emulate_unit<Unit>(sums, rows, columns);
  }
#else
#define KILN_MMA(form, kind)                                                                      \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                                \
      : "r"(word_of(rows[0], 2 * half)), "r"(word_of(rows[1], 2 * half)),                         \
        "r"(word_of(rows[0], 2 * half + 1)), "r"(word_of(rows[1], 2 * half + 1)),                 \
        "r"(word_of(column, 2 * half)), "r"(word_of(column, 2 * half + 1)))

  // Each of these takes one half of the 16 bytes.
  KILN_INLINE void instruction(f32* sums, const Words* rows, const Words& column, int half) {
    if constexpr (kFormat == Format::f16) {
      KILN_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    } else if constexpr (kFormat == Format::bf16) {
      KILN_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    } else {
      KILN_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
    }
  }

  KILN_INLINE void instruction(i32* sums, const Words* rows, const Words& column, int half) {
    KILN_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  }

  KILN_INLINE void instruction(f64* sums, const Words* rows, const Words& column, int half) {
    const f64 upper = element_of(rows[0], half);
    const f64 lower = element_of(rows[1], half);
    const f64 factor = element_of(column, half);
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(upper), "d"(lower), "d"(factor));
#else
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};"
        "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(upper), "d"(lower), "d"(factor));
#endif
  }

  KILN_INLINE void multiply(Sum* sums, const Words* rows, const Words* columns) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      instruction(sums, rows, columns[0], half);
      instruction(sums + 4, rows, columns[1], half);
    }
  }
#endif
};
