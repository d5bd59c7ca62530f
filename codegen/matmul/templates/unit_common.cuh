// A unit is how a wave multiplies 16 rows by 16 columns with matrix instructions. Each lane holds
// kRowsHeld pieces of rows and kColumnsHeld of columns, and kSums of the sums. A piece is 16 bytes
// of depth, and those of different groups are different depths. The order of the terms is free, so
// which depths those are is the caller's choice, as long as it is the same on both sides.
enum class Format { f16, bf16, tf32, f32, f64, i8 };
constexpr Format kFormat = Format::KILN_FORMAT;

KILN_INLINE u32 word_of(const Words& words, int number) {
  return number == 0 ? words.x : number == 1 ? words.y : number == 2 ? words.z : words.w;
}

KILN_INLINE u64 long_word_of(const Words& words, int number) {
  return join_words(word_of(words, 2 * number), word_of(words, 2 * number + 1));
}

KILN_INLINE Sum element_of(const Words& words, int number) {
  const u32 bits = word_of(words, number * kInputBytes / 4) >> number * kInputBytes % 4 * 8;
  if constexpr (kFormat == Format::f64) {
    return as_f64(long_word_of(words, number));
  } else if constexpr (kFormat == Format::f16) {
    // With the exponent's bias made up for, this is right for all but infinities and NaNs.
    const u32 shifted = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
    return (bits & 0x7C00) == 0x7C00 ? as_f32(shifted | 0x7F800000) : as_f32(shifted) * 0x1p112f;
  } else if constexpr (kFormat == Format::bf16) {
    return as_f32(bits << 16);
  } else if constexpr (kFormat == Format::tf32) {
    return as_f32(bits & 0xFFFFE000);
  } else if constexpr (kFormat == Format::f32) {
    return as_f32(bits);
  } else {
    return (i8)bits;
  }
}

#ifdef __HIP_DEVICE_COMPILE__
// The operands of AMD's matrix instructions.
template <class Element, int kCount>
using Registers = Element __attribute__((ext_vector_type(kCount)));

template <class Part>
KILN_INLINE Part part_of(const void* whole, int number) {
  Part part;
  __builtin_memcpy(&part, (const char*)whole + number * sizeof(Part), sizeof(Part));
  return part;
}
#endif

#ifdef KILN_EMULATOR
// What a matrix instruction with the layout that `Unit` states would compute.
template <class Unit>
static void emulate_unit(Sum* sums, const Words* rows, const Words* columns) {
  constexpr int kTerms = 16 / kInputBytes;
  struct Operands {
    Sum rows[16][Unit::kGroups * kTerms];
    Sum columns[16][Unit::kGroups * kTerms];
  };
  static Operands of_waves[1024 / kWave];
  Operands& all = of_waves[threadIdx.x / kWave];
  const u32 lane = threadIdx.x % kWave;
  for (int term = 0; term < kTerms; ++term) {
    const auto depth = [&](int held) { return Unit::group(lane, held) * kTerms + term; };
    for (int held = 0; held < Unit::kRowsHeld; ++held) {
      all.rows[Unit::row(lane, held)][depth(held)] = element_of(rows[held], term);
    }
    for (int held = 0; held < Unit::kColumnsHeld; ++held) {
      all.columns[Unit::column(lane, held)][depth(held)] = element_of(columns[held], term);
    }
  }
  KILN_EMULATOR_SHUFFLE(0, 0);
  for (int sum = 0; sum < Unit::kSums; ++sum) {
    const Sum* row = all.rows[Unit::sum_row(lane, sum)];
    const Sum* column = all.columns[Unit::sum_column(lane, sum)];
    for (int depth = 0; depth < Unit::kGroups * kTerms; ++depth) {
      sums[sum] += row[depth] * column[depth];
    }
  }
  KILN_EMULATOR_SHUFFLE(0, 0);
}
#endif
