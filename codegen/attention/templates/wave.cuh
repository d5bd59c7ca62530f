// The shapes that flash.cuh shares with the two ways to multiply, units.cuh and scalars.cuh. A wave
// has its scores and sums in squares of 16 rows by 16 keys or channels, and each of those files
// says which of them a lane holds.
constexpr int kThreads = kWavesDown * kWavesAcross * kWave;
constexpr int kWaveRows = kUnitsDown * 16;
constexpr int kTileRows = kWavesDown * kWaveRows;
constexpr int kStageKeys = kWavesAcross * kWaveKeys;
constexpr int kStageBytes = kStageKeys * (kKeyPitch + kValuePitch);
constexpr int kKeyUnits = kWaveKeys / 16;
constexpr int kChannelUnits = kChannels / 16;
constexpr int kSquareSums = 16 * 16 / kWave;
constexpr int kRun = 16 / kInputBytes;  // The elements in a chunk of a line.

typedef f32 Scores[kUnitsDown][kKeyUnits][kSquareSums];
typedef f32 Sums[kUnitsDown][kChannelUnits][kSquareSums];

KILN_INLINE u32 from_other_lane(u32 word, int bits) {
#if defined(__CUDA_ARCH__) || KILN_EMULATOR_CUDA
  return __shfl_xor_sync(~0u, word, bits);
#else
  return __shfl_xor(word, bits);
#endif
}

KILN_INLINE bool in_any_lane(bool flag) {
#ifdef __CUDA_ARCH__
  return __any_sync(~0u, flag);
#else
  u32 any = flag;
#pragma unroll
  for (int bits = 1; bits < kWave; bits *= 2) {
    any |= from_other_lane(any, bits);
  }
  return any;
#endif
}

// The swizzle puts the same chunk of 8 neighbouring lines in different banks.
template <int kPitch>
KILN_INLINE u32 in_lines(u32 line, u32 chunk) {
  return line * kPitch + (chunk & ~7u) * 16 + ((chunk ^ line) & 7) * 16;
}
