// The unit of AMD's CDNA: MFMA, in waves of 64. kGeneration is 1 for gfx908, 2 for gfx90a and 3
// from gfx940 on.
struct Unit {
  static constexpr int kGroups = 4;
  static constexpr int kRowsHeld = 1;
  static constexpr int kColumnsHeld = 1;
  static constexpr int kSums = 4;

  KILN_INLINE u32 group(u32 lane, int) { return lane / 16; }
  KILN_INLINE u32 row(u32 lane, int) { return lane % 16; }
  KILN_INLINE u32 column(u32 lane, int) { return lane % 16; }
  KILN_INLINE u32 sum_row(u32 lane, int sum) {
    return kFormat == Format::f64 ? sum * 4 + lane / 16 : lane / 16 * 4 + sum;
  }
  KILN_INLINE u32 sum_column(u32 lane, int) { return lane % 16; }

#ifdef KILN_EMULATOR
  static void multiply(Sum* sums, const Words* rows, const Words* columns) {
    emulate_unit<Unit>(sums, rows, columns);
  }
#else
  // As many instructions as it takes to use up the 16 bytes, of which each reads one `Operand`.
#define KILN_MFMA(form, Operand)                                                         \
  _Pragma("unroll") for (int part = 0; part < 16 / sizeof(Operand); ++part) {            \
    sums = __builtin_amdgcn_mfma_##form(part_of<Operand>(rows, part),                    \
                                        part_of<Operand>(columns, part), sums, 0, 0, 0); \
  }

  KILN_INLINE void instructions(Registers<f32, 4>& sums, const Words* rows, const Words* columns) {
    using Halves = Registers<_Float16, 4>;
    using TwoShorts = Registers<i16, 2>;
    using FourShorts = Registers<i16, 4>;
    using Singles = Registers<f32, 2>;
    if constexpr (kFormat == Format::f16) {
      KILN_MFMA(f32_16x16x16f16, Halves)
    } else if constexpr (kFormat == Format::bf16 && kGeneration == 1) {
      KILN_MFMA(f32_16x16x8bf16, TwoShorts)
    } else if constexpr (kFormat == Format::bf16) {
      KILN_MFMA(f32_16x16x16bf16_1k, FourShorts)
    } else if constexpr (kFormat == Format::tf32) {
      KILN_MFMA(f32_16x16x8_xf32, Singles)
    } else {
      KILN_MFMA(f32_16x16x4f32, f32)
    }
  }

  KILN_INLINE void instructions(Registers<i32, 4>& sums, const Words* rows, const Words* columns) {
    if constexpr (kGeneration < 3) {
      KILN_MFMA(i32_16x16x16i8, i32)
    } else {
      KILN_MFMA(i32_16x16x32_i8, i64)
    }
  }

  KILN_INLINE void instructions(Registers<f64, 4>& sums, const Words* rows,
                                const Words* columns){KILN_MFMA(f64_16x16x4f64, f64)}

  KILN_INLINE void multiply(Sum* sums, const Words* rows, const Words* columns) {
    auto held = part_of<Registers<Sum, kSums>>(sums, 0);
    instructions(held, rows, columns);
    __builtin_memcpy(sums, &held, sizeof(held));
  }
#endif
};
