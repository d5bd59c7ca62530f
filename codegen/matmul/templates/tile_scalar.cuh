// A tile by plain multiply-adds. A stage holds, for each depth, all of the tile's rows and then all
// its columns, so that a lane reads runs of each and adds their outer product. The operands are
// copied an element at a time, and may have any strides.
constexpr int kPitch = kStageBytes / kStepBytes;  // Padded, to spread a line over the banks.
constexpr int kLanesAcross = kWave / 4;
constexpr int kRunRows = 4;
constexpr int kLaneColumns = kPatchWidth / kLanesAcross;
constexpr int kRunColumns = kLaneColumns < 4 ? kLaneColumns : 4;

// One thread's elements of one operand. Neighbouring threads are neighbours in memory.
template <int kLines, bool kAlongDepth>
struct Elements {
  static constexpr int kLinesAtOnce = kAlongDepth ? kThreads / 8 : kLines < 32 ? kLines : 32;
  static constexpr int kDepthsAtOnce = kThreads / kLinesAtOnce;
  static constexpr int kLineCopies = kLines / kLinesAtOnce;
  static constexpr int kCopies = kLineCopies * kStepDepth / kDepthsAtOnce;

  const u32 line = kAlongDepth ? threadIdx.x / kDepthsAtOnce : threadIdx.x % kLinesAtOnce;
  const u32 depth = kAlongDepth ? threadIdx.x % kDepthsAtOnce : threadIdx.x / kLinesAtOnce;
  const i64 depth_stride;
  const Sum* sources[kLineCopies];
  Sum held[kCopies];

  // Lines past the end repeat the last, and their sums are never used.
  __device__ explicit Elements(const Lines<Sum>& lines) : depth_stride(lines.depth_stride) {
#pragma unroll
    for (int copy = 0; copy < kLineCopies; ++copy) {
      const i32 own = line + copy * kLinesAtOnce;
      sources[copy] = lines.buffer + lines.start + depth * depth_stride +
                      (kHasWholeTiles || own < lines.count ? own : lines.count - 1) * lines.stride;
    }
  }

  // Product 0 is the left operand. A wave's columns of both products are side by side.
  KILN_INLINE u32 spread(int product, u32 line) {
    return product == 0 ? line : line / kPatchColumns * kPatchWidth + line % kPatchColumns;
  }

  __device__ Sum* place(char* stage, int product, int copy) const {
    Sum* first = (Sum*)stage + (depth * kPitch + spread(product, line));
    return first + ((product == 0 ? 0 : kTileRows + (product - 1) * kPatchColumns) +
                    copy / kLineCopies * kDepthsAtOnce * kPitch +
                    spread(product, copy % kLineCopies * kLinesAtOnce));
  }

  // Starts one of so many parts of a stage, whose source `find` may change. Elements past the depth
  // become zeros.
  template <class Finder>
  __device__ void start(char* stage, int product, int part, int parts, i32 depth_left,
                        const Finder& find) {
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      if (copy * parts / kCopies != part) {
        continue;
      }
      const int ahead = copy / kLineCopies * kDepthsAtOnce;
      const Sum* source = sources[copy % kLineCopies] + ahead * depth_stride;
      bool exists = (i32)depth + ahead < depth_left;
      find(line + copy % kLineCopies * kLinesAtOnce, depth + ahead, source, exists);
#ifdef KILN_COPIES_AHEAD
      start_copy<sizeof(Sum)>((char*)place(stage, product, copy), source, exists ? sizeof(Sum) : 0);
#else
      held[copy] = exists ? *(const Sum*)address_of<sizeof(Sum)>(source, 0) : 0;
#endif
    }
  }

  __device__ void finish(char* stage, int product) {
#ifndef KILN_COPIES_AHEAD
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      *place(stage, product, copy) = held[copy];
    }
#endif
#pragma unroll
    for (const Sum*& source : sources) {
      source += kStepDepth * depth_stride;
    }
  }
};

template <class Input>
struct Copier {
  Elements<kTileRows, kLeftAlongDepth> left;
  Elements<kTileColumns, kRightAlongDepth> right;
  Elements<kTileColumns, kRightAlongDepth> twin;
  i32 depth_left;
  i32 depth_done = 0;

  __device__ Copier(const Lines<Sum>& left, const Lines<Sum>& right, const Lines<Sum>& twin,
                    i32 depth)
      : left(left), right(right), twin(twin), depth_left(depth) {}

  template <class Finder>
  __device__ void start(char* stage, int part, int parts, const Lines<Sum>& left_lines,
                        const Finder& find) {
    const auto as_it_is = [](i32, i32, const Sum*&, bool&) {};
    left.start(stage, 0, part, parts, depth_left,
               [&](i32 line, i32 depth, const Sum*& source, bool& exists) {
                 if constexpr (kLeftIsWindows) {
                   source = find_in_windows(left_lines, find, line, depth_done + depth, exists);
                 }
               });
    right.start(stage, 1, part, parts, depth_left, as_it_is);
    if constexpr (kProducts == 2) {
      twin.start(stage, 2, part, parts, depth_left, as_it_is);
    }
  }

  __device__ void finish(char* stage) {
    left.finish(stage, 0);
    right.finish(stage, 1);
    if constexpr (kProducts == 2) {
      twin.finish(stage, 2);
    }
    depth_done += kStepDepth;
    depth_left -= kStepDepth;
  }
};

using WaveSums = Sum[kUnitsDown * kRunRows][kLaneColumns];

// Lanes that differ in bit 0 have the same columns and those that differ in bit 1 the same rows,
// which halves the cycles of NVIDIA's wide shared loads.
KILN_INLINE u32 row_of(u32 lane, int number) {
  const u32 place = lane % 2 + lane / (kWave / 2) * 2;
  return number / kRunRows * kPatchRows + place * kRunRows + number % kRunRows;
}

KILN_INLINE u32 column_of(u32 lane, int number) {
  const u32 place = lane / 2 % kLanesAcross;
  return (number / kRunColumns * kLanesAcross + place) * kRunColumns + number % kRunColumns;
}

template <int kCount>
struct alignas(kCount * sizeof(Sum) < 16 ? kCount * sizeof(Sum) : 16) SumRun {
  Sum values[kCount];
};

KILN_INLINE f32 add_product(f32 sum, f32 a, f32 b) {
  return fmaf(a, b, sum);
}
KILN_INLINE f64 add_product(f64 sum, f64 a, f64 b) {
  return fma(a, b, sum);
}
KILN_INLINE i32 add_product(i32 sum, i32 a, i32 b) {
#ifdef __HIP_DEVICE_COMPILE__
  // Left free to reorder integer sums, the compiler holds their products until they spill.
  return opaque((u32)sum + (u32)a * (u32)b);
#else
  return (u32)sum + (u32)a * (u32)b;
#endif
}
KILN_INLINE i64 add_product(i64 sum, i64 a, i64 b) {
  return (u64)sum + (u64)a * (u64)b;
}

// A slice is one depth.
constexpr int kSlices = kStepDepth;

// Reads would queue behind a burst of so many copies. Loads into registers need the whole step.
#ifdef KILN_COPIES_AHEAD
constexpr int kCopyParts = kSlices - 1;
#else
constexpr int kCopyParts = 1;
#endif

struct Factors {
  SumRun<kRunRows> rows[kUnitsDown];
  SumRun<kRunColumns> columns[kLaneColumns / kRunColumns];
};

struct Reader {
  u32 own_row;
  u32 own_column;

  __device__ Reader(u32 lane, u32 first_row, u32 first_column)
      : own_row(first_row + row_of(lane, 0)),
        own_column(first_column * kProducts + column_of(lane, 0)) {}

  __device__ void read(Factors& factors, const char* stage, int slice) const {
    const Sum* left = (const Sum*)stage + own_row + slice * kPitch;
    const Sum* right = (const Sum*)stage + own_column + (slice * kPitch + kTileRows);
#pragma unroll
    for (int run = 0; run < kUnitsDown; ++run) {
      factors.rows[run] = *(const SumRun<kRunRows>*)(left + row_of(0, run * kRunRows));
    }
#pragma unroll
    for (int run = 0; run < kLaneColumns / kRunColumns; ++run) {
      factors.columns[run] = *(const SumRun<kRunColumns>*)(right + column_of(0, run * kRunColumns));
    }
  }
};

// To and fro, so that each instruction shares an operand with the last.
KILN_INLINE void multiply_slice(WaveSums& sums, const Factors& factors, int) {
#pragma unroll
  for (int i = 0; i < kUnitsDown * kRunRows * kLaneColumns; ++i) {
    const int row = i / kLaneColumns;
    const int column = row % 2 == 0 ? i % kLaneColumns : kLaneColumns - 1 - i % kLaneColumns;
    sums[row][column] =
        add_product(sums[row][column], factors.rows[row / kRunRows].values[row % kRunRows],
                    factors.columns[column / kRunColumns].values[column % kRunColumns]);
  }
}

// An element at a time: wide stores would fix the sums' registers, and so their banks. But AMD's
// compiler makes a volatile store a flat one, and waits for each.
#ifdef __CUDA_ARCH__
using PatchSum = volatile Sum;
#else
using PatchSum = Sum;
#endif

KILN_INLINE void fill_patch(char* patch, const WaveSums& sums, int down, u32 lane) {
#pragma unroll
  for (int i = 0; i < kRunRows * kLaneColumns; ++i) {
    const int row = i / kLaneColumns;
    *(PatchSum*)in_patch(patch, row_of(lane, row), column_of(lane, i % kLaneColumns)) =
        sums[down * kRunRows + row][i % kLaneColumns];
  }
}
