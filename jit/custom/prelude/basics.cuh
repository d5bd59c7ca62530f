// Number types, and a thread's place in the grid. The conversions in kiln::scalar, which come
// first, are those of generated kernels.
#define KILN_DEVICE_INLINE __device__ inline

namespace kiln {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

namespace detail {

template <class Type>
struct Same {
  using Is = Type;
};

// Keeps a parameter out of deduction, so that atomic_add(doubles, 1) compiles.
template <class Type>
using Exactly = typename Same<Type>::Is;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class To, class From>
KILN_DEVICE_INLINE To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "the two types differ in size");
  To to;
#ifdef __CUDA_ARCH__
  memcpy(&to, &from, sizeof to);
#else
  __builtin_memcpy(&to, &from, sizeof to);
#endif
  return to;
}

// Stored in 16 bits and computed as a float: an expression rounds when it is assigned.
template <bool kBrain>
struct SmallFloat {
  u16 bits;

  SmallFloat() = default;
  __device__ SmallFloat(f32 value)
      : bits(kBrain ? scalar::pack_bf16(value, 0) : scalar::round_to_f16(value)) {}

  __device__ operator f32() const {
    return kBrain ? scalar::low_bf16(bits) : scalar::low_f16(bits);
  }

  __device__ SmallFloat& operator+=(f32 other) { return *this = f32(*this) + other; }
  __device__ SmallFloat& operator-=(f32 other) { return *this = f32(*this) - other; }
  __device__ SmallFloat& operator*=(f32 other) { return *this = f32(*this) * other; }
  __device__ SmallFloat& operator/=(f32 other) { return *this = f32(*this) / other; }
};

}  // namespace detail

using f16 = detail::SmallFloat<false>;
using bf16 = detail::SmallFloat<true>;

constexpr int kWave = KILN_WAVE;

// Along x, in 64 bits.
KILN_DEVICE_INLINE i64 thread_index() {
  return (i64)blockIdx.x * blockDim.x + threadIdx.x;
}
KILN_DEVICE_INLINE i64 thread_count() {
  return (i64)gridDim.x * blockDim.x;
}

// for (i64 i : grid_range(size)) shares the numbers below `size` among the threads along x.
class GridRange {
 public:
  struct Cursor {
    i64 index;

    __device__ i64 operator*() const { return index; }
    __device__ void operator++() { index += thread_count(); }
    __device__ bool operator!=(Cursor end) const { return index < end.index; }
  };

  __device__ explicit GridRange(i64 size) : size_(size) {}

  __device__ Cursor begin() const { return {thread_index()}; }
  __device__ Cursor end() const { return {size_}; }

 private:
  i64 size_;
};

KILN_DEVICE_INLINE GridRange grid_range(i64 size) {
  return GridRange(size);
}

}  // namespace kiln
