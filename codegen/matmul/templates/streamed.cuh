// A matmul with few rows, whose time is that of reading the right operand once. That goes straight
// from memory to the matrix units, through a hook that may unpack it. A block has a few columns,
// and its waves share out the depth, in runs of kPieces times 16 bytes a lane.
//
// The units compute the transpose. On NVIDIA that spares half the instructions for 8 rows or fewer.
constexpr int kUnitsDown = (kTileRows + 15) / 16;
constexpr int kUnitsAcross = kProducts * kTileColumns / 16;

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
    const auto run = [&](int held) {
      return (round * kWaves + wave) * Unit::kGroups + Unit::group(lane, held);
    };
    Run columns[kUnitsAcross][Unit::kRowsHeld];
#pragma unroll
    for (int i = 0; i < kUnitsAcross * Unit::kRowsHeld; ++i) {
      const int across = i / Unit::kRowsHeld;
      const int held = i % Unit::kRowsHeld;
      const u32 line = across * 16 % kTileColumns + Unit::row(lane, held);
      if (across * 16 < kTileColumns) {
        right(line, run(held), columns[across][held]);
      } else {
        twin(line, run(held), columns[across][held]);
      }
    }
#pragma unroll
    for (int down = 0; down < kUnitsDown; ++down) {
      Run rows[Unit::kColumnsHeld];
#pragma unroll
      for (int held = 0; held < Unit::kColumnsHeld; ++held) {
        left(down * 16 + Unit::column(lane, held), run(held), rows[held]);
      }
#pragma unroll
      for (int i = 0; i < kUnitsAcross * kPieces; ++i) {
        Words column_pieces[Unit::kRowsHeld];
        Words row_pieces[Unit::kColumnsHeld];
        piece_of(column_pieces, columns[i / kPieces], i % kPieces);
        piece_of(row_pieces, rows, i % kPieces);
        Unit::multiply(sums[down][i / kPieces], column_pieces, row_pieces);
      }
    }
  }

  __shared__ Sum shares[kWaves][kTileRows][kProducts * kTileColumns + 4];
#pragma unroll
  for (int i = 0; i < kUnitsDown * kUnitsAcross * Unit::kSums; ++i) {
    const int down = i / Unit::kSums / kUnitsAcross;
    const int across = i / Unit::kSums % kUnitsAcross;
    const int sum = i % Unit::kSums;
    const u32 row = down * 16 + Unit::sum_column(lane, sum);
    if (row < kTileRows) {
      shares[wave][row][across * 16 + Unit::sum_row(lane, sum)] = sums[down][across][sum];
    }
  }
  __syncthreads();
#pragma unroll 1
  for (u32 number = threadIdx.x; number < kTileRows * kTileColumns; number += kWaves * kWave) {
    const u32 row = number / kTileColumns;
    const u32 column = number % kTileColumns;
    Sum totals[kProducts] = {};
#pragma unroll
    for (int i = 0; i < kWaves * kProducts; ++i) {
      totals[i % kProducts] += shares[i / kProducts][row][i % kProducts * kTileColumns + column];
    }
    epilogue(row, column, totals);
  }
}
