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

}  // namespace detail

// Elements with no gaps.
template <class Element>
class Span {
 public:
  Span() = default;
  __device__ Span(Element* data, i64 size) : data_(data), size_(size) {}

  __device__ operator Span<const Element>() const { return {data_, size_}; }

  __device__ Element& operator[](i64 index) const { return detail::element_at(data_, index); }

  __device__ i64 size() const { return size_; }
  __device__ Element* data() const { return data_; }
  __device__ Element* begin() const { return data_; }
  __device__ Element* end() const { return data_ + size_; }

  __device__ Span subspan(i64 start, i64 count) const { return {data_ + start, count}; }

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
  __device__ Element& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == kRank, "a View takes one index for each axis");
    const i64 each[] = {(i64)indices...};
    i64 offset = 0;
    for (int axis = 0; axis < kRank; ++axis) {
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
