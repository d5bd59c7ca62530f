// The 32 bits of `high:low` that start `bits` below the join, for `bits` under 32.
KILN_INLINE u32 straddle(u32 low, u32 high, u32 bits) {
#ifdef __CUDA_ARCH__
  return __funnelshift_l(low, high, bits);
#else
  return join_words(low, high) << bits >> 32;
#endif
}

// As load_global_if, for 8 or 16 bytes of small elements at any address. All but 4 of the bytes are
// in whole words. The rest, after those and then before, make one more word of a rotated vector.
template <int kBytes, bool kReadOnly, class Buffer>
KILN_INLINE Words load_unaligned_if(bool mask, Buffer& buffer, i64 offset) {
  constexpr int kElement = sizeof *buffer;
  constexpr int kPerWord = 4 / kElement;
  constexpr int kLanes = kBytes / kElement;
  constexpr int kLast = kBytes / 4 - 1;
  const u32 head = (0u - (u32)(u64)(buffer + offset)) % 4 / kElement;
  u32 rotated[4] = {};
#pragma unroll
  for (int word = 0; word < kLast; ++word) {
    rotated[word] = load_global_if<4, kReadOnly>(mask, buffer, offset + head + word * kPerWord).x;
  }
#pragma unroll
  for (int part = 0; part < kPerWord; ++part) {
    const u32 lane = (head + kLast * kPerWord + part) % kLanes;
    rotated[kLast] |= load_global_if<kElement, kReadOnly>(mask, buffer, offset + lane).x
                      << (8 * kElement * part);
  }
  const u32 bits = 8 * kElement * head;
  return Words{straddle(rotated[kLast], rotated[0], bits), straddle(rotated[0], rotated[1], bits),
               straddle(rotated[1], rotated[2], bits), straddle(rotated[2], rotated[3], bits)};
}
