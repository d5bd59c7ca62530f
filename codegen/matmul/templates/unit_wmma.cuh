// The unit of AMD's RDNA from gfx11 on: WMMA, in waves of 32. On gfx12 each half of a wave holds
// one group. On gfx11 both halves must hold the same, so each lane has a piece of either group.
struct Unit {
  static constexpr bool kHalvesRepeat = kGeneration == 11;
  static constexpr int kGroups = 2;
  static constexpr int kRowsHeld = kHalvesRepeat ? 2 : 1;
  static constexpr int kColumnsHeld = kRowsHeld;
  static constexpr int kSums = 8;

  KILN_INLINE u32 group(u32 lane, int held) { return kHalvesRepeat ? held : lane / 16; }
  KILN_INLINE u32 row(u32 lane, int) { return lane % 16; }
  KILN_INLINE u32 column(u32 lane, int) { return lane % 16; }
  KILN_INLINE u32 sum_row(u32 lane, int sum) {
    return kHalvesRepeat ? sum * 2 + lane / 16 : lane / 16 * 8 + sum;
  }
  KILN_INLINE u32 sum_column(u32 lane, int) { return lane % 16; }

#ifdef KILN_EMULATOR
  static void multiply(Sum* sums, const Words* rows, const Words* columns) {
    emulate_unit<Unit>(sums, rows, columns);
  }
#else
#ifdef __GFX11__
#define KILN_WMMA(form) __builtin_amdgcn_wmma_##form##_w32
#else
#define KILN_WMMA(form) __builtin_amdgcn_wmma_##form##_w32_gfx12
#endif

  KILN_INLINE void instructions(Registers<f32, 8>& sums, const Words* rows, const Words* columns) {
    if constexpr (kFormat == Format::f16) {
      using Halves = Registers<_Float16, 8 * kRowsHeld>;
      sums =
          KILN_WMMA(f32_16x16x16_f16)(part_of<Halves>(rows, 0), part_of<Halves>(columns, 0), sums);
    } else {
      using Shorts = Registers<i16, 8 * kRowsHeld>;
      sums =
          KILN_WMMA(f32_16x16x16_bf16)(part_of<Shorts>(rows, 0), part_of<Shorts>(columns, 0), sums);
    }
  }

  KILN_INLINE void instructions(Registers<i32, 8>& sums, const Words* rows, const Words* columns) {
    using Bytes = Registers<i32, 2 * kRowsHeld>;
    constexpr bool kIsSigned = true;
    constexpr bool kSaturates = false;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      sums = KILN_WMMA(i32_16x16x16_iu8)(kIsSigned, part_of<Bytes>(rows, half), kIsSigned,
                                         part_of<Bytes>(columns, half), sums, kSaturates);
    }
  }

  KILN_INLINE void multiply(Sum* sums, const Words* rows, const Words* columns) {
    auto held = part_of<Registers<Sum, kSums>>(sums, 0);
    instructions(held, rows, columns);
    // WMMA needs every lane, but ROCm 6.3 will move it into a branch that only some of them take.
    // It does not move an asm statement there.
    asm("" : "+v"(held));
    __builtin_memcpy(sums, &held, sizeof(held));
  }
#endif
};
