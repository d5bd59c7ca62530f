// Tensors as kernels see them. jit/custom/argument_block.cpp writes these members.
namespace kiln {
namespace detail {

template <class Element>
KILN_DEVICE_INLINE Element& element_at(Element* base, i64 offset) {
#ifdef KILN_EMULATOR
  kiln_emulator::guard_element(base, offset);
#endif
  return base[offset];
}

#if KILN_CHECK_BOUNDS
// An index, and the line that it is on.
struct Position {
  __device__ Position(i64 given, SourceLine line = callers_line()) : index(given), at(line) {}
  __device__ operator i64() const { return index; }

  i64 index;
  SourceLine at;
};

KILN_DEVICE_INLINE bool is_inside(i64 index, i64 extent, const char* operation, SourceLine at) {
  if (__builtin_expect((u64)index < (u64)extent, 1)) {
    return true;
  }
  report(kBoundsFault, index, extent, operation, at);
  return false;
}

// What a bad access reaches instead. It is zeroed each time, for one that reads.
template <class Element>
__device__ __attribute__((noinline)) Element* spare_element() {
  constexpr int kWords = (sizeof(Element) + 3) / 4;
  alignas(alignof(Element) < 16 ? 16 : alignof(Element)) static u32 words[kWords];
  for (int word = 0; word < kWords; ++word) {
    words[word] = 0;
  }
  return (Element*)words;
}

KILN_DEVICE_INLINE const char* axis_name(int axis) {
  return "axis 0 of a View\0\0axis 1 of a View\0\0axis 2 of a View\0\0axis 3 of a View\0\0"
         "axis 4 of a View\0\0axis 5 of a View\0\0axis 6 of a View\0\0axis 7 of a View\0\0"
         "axis 8 of a View\0\0axis 9 of a View\0\0axis 10 of a View\0axis 11 of a View\0"
         "axis 12 of a View\0axis 13 of a View\0axis 14 of a View\0axis 15 of a View" +
         18 * axis;
}
#else
using Position = i64;
#endif

}  // namespace detail

// Elements with no gaps.
template <class Element>
class Span {
 public:
  Span() = default;
  __device__ Span(Element* data, i64 size) : data_(data), size_(size) {}

  __device__ operator Span<const Element>() const { return {data_, size_}; }

  __device__ Element& operator[](detail::Position index) const {
#if KILN_CHECK_BOUNDS
    if (!detail::is_inside(index, size_, "a Span", index.at)) {
      return *detail::spare_element<Element>();
    }
#endif
    return detail::element_at(data_, index);
  }

  __device__ i64 size() const { return size_; }
  __device__ Element* data() const { return data_; }
  __device__ Element* begin() const { return data_; }
  __device__ Element* end() const { return data_ + size_; }

  __device__ Span subspan(detail::Position start, i64 count) const {
#if KILN_CHECK_BOUNDS
    const bool starts_inside =
        start == size_ || detail::is_inside(start, size_, "the start of a subspan", start.at);
    if (!starts_inside || (count != 0 && !(detail::is_inside(count - 1, size_ - start,
                                                             "the end of a subspan", start.at)))) {
      return {data_, 0};
    }
#endif
    return {data_ + (i64)start, count};
  }

 private:
  Element* data_;
  i64 size_;
};

// A tensor of any strides, which are counted in elements.
template <class Element, int kRank>
class View {
  static_assert(kRank >= 1 && kRank <= 16, "a View has 1 to 16 axes");

 public:
  template <class... Indices>
  __device__ Element& operator()(detail::Position first, Indices... others) const {
    static_assert(1 + sizeof...(Indices) == kRank, "a View takes one index for each axis");
    const i64 each[] = {(i64)first, (i64)others...};
    i64 offset = 0;
    for (int axis = 0; axis < kRank; ++axis) {
#if KILN_CHECK_BOUNDS
      if (!detail::is_inside(each[axis], sizes_[axis], detail::axis_name(axis), first.at)) {
        return *detail::spare_element<Element>();
      }
#endif
      offset += each[axis] * strides_[axis];
    }
    return detail::element_at(data_, offset);
  }

  __device__ i64 size(int axis) const { return sizes_[axis]; }
  __device__ i64 stride(int axis) const { return strides_[axis]; }
  __device__ Element* data() const { return data_; }

  // The number of elements.
  __device__ i64 size() const {
    i64 count = 1;
    for (int axis = 0; axis < kRank; ++axis) {
      count *= sizes_[axis];
    }
    return count;
  }

 private:
  Element* data_;
  i64 sizes_[kRank];
  i64 strides_[kRank];
};

}  // namespace kiln
