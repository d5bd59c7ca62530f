// A tile's shape, and what the two ways of multiplying it share.
constexpr int kThreads = kWavesDown * kWavesAcross * kWave;
constexpr int kWaveRows = kUnitsDown * kPatchRows;
constexpr int kTileRows = kWavesDown * kWaveRows;
constexpr int kTileColumns = kWavesAcross * kPatchColumns;
constexpr int kStepDepth = kStepBytes / kInputBytes;

// The `count` rows or columns from a tile's first on.
template <class Input>
struct Lines {
  const Input* buffer;
  i64 start;
  i64 stride;
  i64 depth_stride;
  i32 count;
};

template <class Input>
KILN_INLINE Lines<Input> lines(const Input* buffer, i64 start, i64 stride, i64 depth_stride,
                               i32 count) {
  return {buffer, start, stride, depth_stride, count};
}

// In a convolution the left operand has no strides. A hook finds each element in the image, and
// says whether it lies in the padding.
struct Found {
  i64 offset;
  bool exists;
};

// An element that is not `wanted` may be past the depth. What does not exist is given the buffer's
// own address, which is aligned and is not read.
template <class Input, class Finder>
KILN_INLINE const Input* find_in_windows(const Lines<Input>& lines, const Finder& find, i32 line,
                                         i32 depth, bool& wanted) {
  Found found = {0, wanted};
  find(line < lines.count ? line : lines.count - 1, depth, found);
  wanted = found.exists;
  return lines.buffer + (wanted ? found.offset : 0);
}
