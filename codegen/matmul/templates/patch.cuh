// Matrix instructions leave a thread with scattered sums. A wave passes them through shared memory
// in patches of 16 rows, so that the epilogue gets vectors along a row and its accesses coalesce.
// A row of a patch has kPatchColumns sums of each product.
constexpr int kPatchRows = 16;
constexpr int kPatchWidth = kPatchColumns * kProducts;

// A patch lies in strips of 8 columns, which are padded to spread a row over the banks. Unlike a
// swizzle, that leaves all of a thread's addresses a constant apart, so they need one register.
constexpr int kPatchBytes = (kPatchRows + 1) * kPatchWidth * sizeof(Sum);
constexpr int kStripPadding = kLanes * sizeof(Sum) > 16 ? 16 : 8 * sizeof(Sum);
constexpr int kStripBytes = kPatchRows * 8 * sizeof(Sum) + kStripPadding;

KILN_INLINE Sum* in_patch(char* patch, u32 row, u32 column) {
  return (Sum*)(patch + column / 8 * kStripBytes) + row * 8 + column % 8;
}

// A part is one call of the epilogue, with kPoints vectors of kLanes sums for each product. The
// vectors are kPointRows apart.
constexpr int kPartRows = kPointRows * kPoints;
constexpr int kPartLanes = kWave / kPointRows;
constexpr int kPartsAcross = kPatchColumns / (kPartLanes * kLanes);
constexpr int kPatchParts = kPatchRows / kPartRows * kPartsAcross;
static_assert(kPatchParts * kPartRows * kPartLanes * kLanes == kPatchRows * kPatchColumns);

template <class Epilogue>
KILN_INLINE void finish_part(char* patch, u32 lane, u32 part, i32 batch, i32 row, i32 column,
                             const Epilogue& epilogue) {
  constexpr int kPiece = kLanes * sizeof(Sum) < 16 ? kLanes : 16 / sizeof(Sum);
  struct alignas(kPiece * sizeof(Sum)) Piece {
    Sum sums[kPiece];
  };
  const u32 first_row = part / kPartsAcross * kPartRows + lane / kPartLanes;
  const u32 first_column = (part % kPartsAcross * kPartLanes + lane % kPartLanes) * kLanes;
  char* own = (char*)in_patch(patch, first_row, first_column);
  Sum sums[kPoints * kProducts * kLanes];
#pragma unroll
  for (int first = 0; first < kPoints * kProducts * kLanes; first += kPiece) {
    const int point = first / (kProducts * kLanes);
    const int product = first / kLanes % kProducts;
    const Piece piece =
        *(const Piece*)in_patch(own, point * kPointRows, product * kPatchColumns + first % kLanes);
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
      sums[first + i] = piece.sums[i];
    }
  }
  epilogue(batch, row + first_row, (column + first_column) / kLanes, sums);
}

template <class Epilogue>
KILN_INLINE void finish_patch(char* patch, u32 lane, i32 batch, i32 row, i32 column,
                              const Epilogue& epilogue) {
#pragma unroll 1
  for (u32 part = 0; part < kPatchParts; ++part) {
    finish_part(patch, lane, part, batch, row, column, epilogue);
  }
}
