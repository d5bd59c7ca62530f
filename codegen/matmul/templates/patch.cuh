// Matrix instructions leave a thread with scattered sums. A wave passes them through shared memory
// in patches of 16 rows, so that the epilogue gets vectors along a row and its accesses coalesce.
// A row of a patch has kPatchColumns sums of each product.
constexpr int kPatchRows = 16;
constexpr int kPatchWidth = kPatchColumns * kProducts;
constexpr int kPatchBytes = kPatchRows * kPatchWidth * sizeof(Sum);

// The swizzle spreads both the scattered writes and the vector reads over all the banks.
KILN_INLINE Sum* in_patch(char* patch, u32 row, u32 column) {
  const u32 byte = (row * kPatchWidth + column) * sizeof(Sum);
  return (Sum*)(patch + (byte ^ (row % 4 * 32) ^ (byte / 8 & 16)));
}

// Each call of `epilogue` gets kPoints vectors of kLanes sums for each product, kPointRows apart.
template <class Epilogue>
KILN_INLINE void finish_patch(char* patch, u32 lane, i32 batch, i32 row, i32 column,
                              const Epilogue& epilogue) {
  constexpr int kAcross = kWave / kPointRows;
  constexpr int kPiece = kLanes * sizeof(Sum) < 16 ? kLanes : 16 / sizeof(Sum);
  struct alignas(kPiece * sizeof(Sum)) Piece {
    Sum sums[kPiece];
  };
#pragma unroll 1
  for (u32 top = 0; top < kPatchRows; top += kPointRows * kPoints) {
#pragma unroll 1
    for (u32 left = 0; left < kPatchColumns; left += kAcross * kLanes) {
      const u32 first_row = top + lane / kAcross;
      const u32 first_column = left + lane % kAcross * kLanes;
      Sum sums[kPoints * kProducts * kLanes];
#pragma unroll
      for (int first = 0; first < kPoints * kProducts * kLanes; first += kPiece) {
        const int point = first / (kProducts * kLanes);
        const int product = first / kLanes % kProducts;
        const Piece piece =
            *(const Piece*)in_patch(patch, first_row + point * kPointRows,
                                    product * kPatchColumns + first_column + first % kLanes);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
          sums[first + i] = piece.sums[i];
        }
      }
      epilogue(batch, row + first_row, (column + first_column) / kLanes, sums);
    }
  }
}
