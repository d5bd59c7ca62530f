// A tile on the matrix units. Its operands are contiguous along the depth, as they are in a stage.
constexpr int kUnitsAcross = kPatchWidth / 16;
constexpr int kChunks = kStepBytes / 16;  // In one line of a stage.
constexpr int kStageLines = kTileRows + kProducts * kTileColumns;

// The swizzle puts the same chunk of 8 neighbouring lines in different banks.
KILN_INLINE u32 in_stage(u32 line, u32 chunk) {
  return line * kStepBytes + (chunk ^ line / (8 / kChunks) % kChunks) * 16;
}

// One thread's part in filling a stage.
template <class Input>
struct Copier {
  static constexpr int kLinesAtOnce = kThreads / kChunks;
  static constexpr int kCopies = kStageLines / kLinesAtOnce;

  const Input* sources[kCopies];
  Words held[kCopies];
  i32 bytes_left;
  i32 next_depth = threadIdx.x % kChunks * 16 / kInputBytes;

  __device__ Copier(const Lines<Input>& left, const Lines<Input>& right, const Lines<Input>& twin,
                    i32 depth) {
    const u32 skipped = threadIdx.x % kChunks * 16;
    bytes_left = depth * kInputBytes - (i32)skipped;
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const int first = copy * kLinesAtOnce;
      const bool is_left = first < kTileRows;
      const Lines<Input>& lines = is_left ? left : first < kTileRows + kTileColumns ? right : twin;
      const i32 line =
          (is_left ? first : (first - kTileRows) % kTileColumns) + threadIdx.x / kChunks;
      // Lines past the end repeat the last, and their sums are never used.
      sources[copy] = lines.buffer + lines.start +
                      (line < lines.count ? line : lines.count - 1) * lines.stride +
                      skipped / kInputBytes;
    }
  }

  __device__ char* place(char* stage, int copy) const {
    return stage + in_stage(threadIdx.x / kChunks, threadIdx.x % kChunks) +
           copy * kLinesAtOnce * kStepBytes;
  }

  // Starts a whole stage, as there is just one part. Bytes past the depth become zeros.
  template <class Finder>
  __device__ void start(char* stage, int, int, const Lines<Input>& left, const Finder& find) {
    const u32 valid = bytes_left < 0 ? 0 : bytes_left < 16 ? bytes_left : 16;
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const Input* source = sources[copy];
      u32 bytes = valid;
      if (kLeftIsWindows && copy * kLinesAtOnce < kTileRows) {
        bool exists = valid > 0;
        source = find_in_windows(left, find, copy * kLinesAtOnce + threadIdx.x / kChunks,
                                 next_depth, exists);
        bytes = exists ? valid : 0;
      }
#ifdef KILN_COPIES_AHEAD
      start_copy<16>(place(stage, copy), source, bytes);
#else
      held[copy] = bytes > 0 ? load<16>(source, 0) : Words{};
#endif
      sources[copy] += kStepDepth;
    }
  }

  __device__ void finish(char* stage) {
#ifndef KILN_COPIES_AHEAD
    const auto keep = [&](u32 word, int first_byte) {
      const i32 valid = bytes_left - first_byte;
      return valid >= 4 ? word : valid <= 0 ? 0 : word & ((1u << 8 * valid) - 1);
    };
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const Words& words = held[copy];
      *(Words*)place(stage, copy) =
          Words{keep(words.x, 0), keep(words.y, 4), keep(words.z, 8), keep(words.w, 12)};
    }
#endif
    bytes_left -= kStepBytes;
    next_depth += kStepDepth;
  }
};

using WaveSums = Sum[kUnitsDown][kUnitsAcross][Unit::kSums];

// A slice is a piece of depth for 16 of a wave's rows. The columns serve kUnitsDown slices in a
// row.
constexpr int kPieces = kChunks / Unit::kGroups;
constexpr int kSlices = kPieces * kUnitsDown;
constexpr int kCopyParts = 1;

struct Factors {
  Words rows[Unit::kRowsHeld];
  Words columns[kUnitsAcross][Unit::kColumnsHeld];
};

struct Reader {
  u32 lane;
  u32 first_row;
  u32 first_column;

  __device__ Reader(u32 lane, u32 first_row, u32 first_column)
      : lane(lane), first_row(first_row), first_column(first_column) {}

  __device__ void read(Factors& factors, const char* stage, int slice) const {
    const auto piece = [&](u32 first_line, u32 line, int held) {
      const u32 chunk = Unit::group(lane, held) * kPieces + slice / kUnitsDown;
      return *(const Words*)(stage + first_line * kStepBytes + in_stage(line, chunk));
    };
    const int down = slice % kUnitsDown;
#pragma unroll
    for (int held = 0; held < Unit::kRowsHeld; ++held) {
      factors.rows[held] = piece(first_row + down * 16, Unit::row(lane, held), held);
    }
    if (down > 0) {
      return;
    }
#pragma unroll
    for (int across = 0; across < kUnitsAcross; ++across) {
      const int in_tile = across * 16 / kPatchColumns * kTileColumns + across * 16 % kPatchColumns;
#pragma unroll
      for (int held = 0; held < Unit::kColumnsHeld; ++held) {
        factors.columns[across][held] =
            piece(kTileRows + first_column + in_tile, Unit::column(lane, held), held);
      }
    }
  }
};

KILN_INLINE void multiply_slice(WaveSums& sums, const Factors& factors, int slice) {
#pragma unroll
  for (int across = 0; across < kUnitsAcross; ++across) {
    Unit::multiply(sums[slice % kUnitsDown][across], factors.rows, factors.columns[across]);
  }
}

KILN_INLINE void fill_patch(char* patch, const WaveSums& sums, int down, u32 lane) {
#pragma unroll
  for (int i = 0; i < kUnitsAcross * Unit::kSums; ++i) {
    const int across = i / Unit::kSums;
    const int sum = i % Unit::kSums;
    *in_patch(patch, Unit::sum_row(lane, sum), across * 16 + Unit::sum_column(lane, sum)) =
        sums[down][across][sum];
  }
}
