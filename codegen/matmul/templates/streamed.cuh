// A matmul with few rows, whose time is that of reading the right operand once. That goes straight
// from memory to the matrix units, through a hook that may unpack it. A block has a few columns,
// and its waves share out the depth, in runs of kPieces times 16 bytes a lane.
constexpr int kTileRows = kUnitsDown * 16;
constexpr int kTileColumns = kUnitsAcross * 16;
constexpr int kColumnsEach = kTileColumns / kProducts;

using Run = Words[kPieces];

template <int kHeld>
KILN_INLINE void piece_of(Words (&pieces)[kHeld], const Run (&runs)[kHeld], int piece) {
#pragma unroll
  for (int held = 0; held < kHeld; ++held) {
    pieces[held] = runs[held][piece];
  }
}

// The operands' hooks take a line of the tile and a run's number, and give zeros past the depth.
template <class Left, class Right, class Twin, class Epilogue>
KILN_INLINE void streamed_matmul(u32 rounds, const Left& left, const Right& right, const Twin& twin,
                                 const Epilogue& epilogue) {
  const u32 wave = threadIdx.x / kWave;
  const u32 lane = threadIdx.x % kWave;
  Sum sums[kUnitsDown][kUnitsAcross][Unit::kSums] = {};
#pragma unroll kRoundsUnrolled
  for (u32 round = 0; round < rounds; ++round) {
    const u32 run = (round * kWaves + wave) * Unit::kGroups + Unit::group(lane);
    Run columns[kUnitsAcross][Unit::kColumnsHeld];
#pragma unroll
    for (int i = 0; i < kUnitsAcross * Unit::kColumnsHeld; ++i) {
      const int across = i / Unit::kColumnsHeld;
      const int held = i % Unit::kColumnsHeld;
      const u32 line = across * 16 % kColumnsEach + Unit::column(lane, held);
      if (across * 16 < kColumnsEach) {
        right(line, run, columns[across][held]);
      } else {
        twin(line, run, columns[across][held]);
      }
    }
#pragma unroll
    for (int down = 0; down < kUnitsDown; ++down) {
      Run rows[Unit::kRowsHeld];
#pragma unroll
      for (int held = 0; held < Unit::kRowsHeld; ++held) {
        left(down * 16 + Unit::row(lane, held), run, rows[held]);
      }
#pragma unroll
      for (int i = 0; i < kUnitsAcross * kPieces; ++i) {
        Words row_pieces[Unit::kRowsHeld];
        Words column_pieces[Unit::kColumnsHeld];
        piece_of(row_pieces, rows, i % kPieces);
        piece_of(column_pieces, columns[i / kPieces], i % kPieces);
        Unit::multiply(sums[down][i / kPieces], row_pieces, column_pieces);
      }
    }
  }

  __shared__ Sum shares[kWaves][kTileRows][kTileColumns + 1];
#pragma unroll
  for (int i = 0; i < kUnitsDown * kUnitsAcross * Unit::kSums; ++i) {
    const int down = i / Unit::kSums / kUnitsAcross;
    const int across = i / Unit::kSums % kUnitsAcross;
    const int sum = i % Unit::kSums;
    shares[wave][down * 16 + Unit::sum_row(lane, sum)][across * 16 + Unit::sum_column(lane, sum)] =
        sums[down][across][sum];
  }
  __syncthreads();
#pragma unroll 1
  for (u32 number = threadIdx.x; number < kTileRows * kColumnsEach; number += kWaves * kWave) {
    const u32 row = number / kColumnsEach;
    const u32 column = number % kColumnsEach;
    Sum totals[kProducts] = {};
#pragma unroll
    for (int i = 0; i < kWaves * kProducts; ++i) {
      totals[i % kProducts] += shares[i / kProducts][row][i % kProducts * kColumnsEach + column];
    }
    epilogue(row, column, totals);
  }
}
