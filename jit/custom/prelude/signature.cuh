// Has the compiler write a kernel's parameter types into the binary, where
// jit/custom/signature.cpp finds them. The numbers are those of DType and KernelParameter::Kind.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __hip_bfloat16;

namespace kiln {
namespace detail {

enum ParameterKind {
  kNumber,
  kPointer,
  kSpan,
  kView,
  kRecord,
  kVector,
  kStack,
  kQueue,
  kHashSet,
  kHashMap
};

constexpr int kNoDType = -1;

template <class Type, bool kIsEnum = __is_enum(Type)>
struct DTypeOf {
  static constexpr int kValue = kNoDType;
};
template <class Type>
struct DTypeOf<Type, true> : DTypeOf<__underlying_type(Type)> {};

#define KILN_DTYPE(Type, number)          \
  template <>                             \
  struct DTypeOf<Type> {                  \
    static constexpr int kValue = number; \
  };
// clang-format off
KILN_DTYPE(bool, 0) KILN_DTYPE(char, 1) KILN_DTYPE(i8, 1) KILN_DTYPE(i16, 2) KILN_DTYPE(i32, 3)
KILN_DTYPE(i64, 4) KILN_DTYPE(long, 4) KILN_DTYPE(u8, 5) KILN_DTYPE(u16, 6) KILN_DTYPE(u32, 7)
KILN_DTYPE(u64, 8) KILN_DTYPE(unsigned long, 8) KILN_DTYPE(f16, 9) KILN_DTYPE(::__half, 9)
KILN_DTYPE(bf16, 10) KILN_DTYPE(::__nv_bfloat16, 10) KILN_DTYPE(::__hip_bfloat16, 10)
KILN_DTYPE(f32, 11) KILN_DTYPE(f64, 12) KILN_DTYPE(::__nv_fp8_e4m3, 13)
KILN_DTYPE(::__nv_fp8_e5m2, 14)
#ifdef __HIP_DEVICE_COMPILE__
KILN_DTYPE(_Float16, 9)
#endif
// clang-format on
#undef KILN_DTYPE

    // A vector type in memory counts as its components.
    template <class Type>
    struct ElementDType : DTypeOf<Type> {
};
template <class Type, decltype(sizeof 0) kCount>
struct ElementDType<Type[kCount]> : ElementDType<Type> {};

#define KILN_VECTORS(stem, Component)                     \
  template <>                                             \
  struct ElementDType<::stem##2> : DTypeOf<Component> {}; \
  template <>                                             \
  struct ElementDType<::stem##3> : DTypeOf<Component> {}; \
  template <>                                             \
  struct ElementDType<::stem##4> : DTypeOf<Component> {};
// clang-format off
KILN_VECTORS(float, f32) KILN_VECTORS(int, i32) KILN_VECTORS(uint, u32) KILN_VECTORS(uchar, u8)
// clang-format on
#undef KILN_VECTORS
    template <>
    struct ElementDType<::double2> : DTypeOf<f64> {
};

struct Parameter {
  int kind;
  int dtype = kNoDType;
  int element_bytes = 0;
  int element_alignment = 1;
  int writable = 0;
  int rank = 0;
  int key_dtype = kNoDType;
  int bytes = 0;
  int alignment = 1;
};

// Void, and a struct that is only declared, have no size.
template <class Element, class Complete = void>
struct Extent {
  static constexpr int kBytes = 0;
  static constexpr int kAlignment = 1;
};
template <class Element>
struct Extent<Element, decltype((void)sizeof(Element))> {
  static constexpr int kBytes = sizeof(Element);
  static constexpr int kAlignment = alignof(Element);
};
template <>
struct Extent<void> : Extent<void, bool> {};

template <class Element, int kKind, int kRank = 0, int kWritable = 1>
struct Holding {
  static constexpr __device__ Parameter describe() {
    return {kKind,
            ElementDType<Element>::kValue,
            Extent<Element>::kBytes,
            Extent<Element>::kAlignment,
            kWritable,
            kRank};
  }
};
template <class Element, int kKind, int kRank, int kWritable>
struct Holding<const Element, kKind, kRank, kWritable> : Holding<Element, kKind, kRank, 0> {};
template <class Element, int kKind, int kRank, int kWritable>
struct Holding<volatile Element, kKind, kRank, kWritable> : Holding<Element, kKind, kRank, 1> {};
template <class Element, int kKind, int kRank, int kWritable>
struct Holding<const volatile Element, kKind, kRank, kWritable>
    : Holding<Element, kKind, kRank, 0> {};

template <class Type>
struct Passing {
  static constexpr __device__ Parameter describe() {
    return {DTypeOf<Type>::kValue == kNoDType ? kRecord : kNumber, DTypeOf<Type>::kValue};
  }
};
template <class Element>
struct Passing<Element*> : Holding<Element, kPointer> {};
template <class Element>
struct Passing<Element* __restrict__> : Holding<Element, kPointer> {};
template <class Element>
struct Passing<Element&> {
  static_assert(sizeof(Element*) == 0, "a kernel's parameter can't be a reference; use a pointer");
};
template <class Element>
struct Passing<Span<Element>> : Holding<Element, kSpan> {};
template <class Element, int kRank>
struct Passing<View<Element, kRank>> : Holding<Element, kView, kRank> {};

template <class Type>
constexpr __device__ Parameter describe_parameter() {
  Parameter parameter = Passing<Type>::describe();
  parameter.bytes = sizeof(Type);
  parameter.alignment = alignof(Type);
  return parameter;
}

template <class Pointer>
struct Signature {
  static_assert(sizeof(Pointer) == 0, "a kernel must be a __global__ function that returns void");
};

template <class... Types>
struct Signature<void (*)(Types...)> {
  u32 mark[4];
  int count;
  Parameter parameters[sizeof...(Types) + 1];

  static constexpr __device__ Signature make() {
    return {{0x6e6c696b, 0x67697320, 0x9d2c5680, 0xefc60001},
            sizeof...(Types),
            {describe_parameter<Types>()..., Parameter{kRecord}}};
  }
};
template <class... Types>
struct Signature<void (*)(Types...) noexcept> : Signature<void (*)(Types...)> {};

}  // namespace detail
}  // namespace kiln

#define KILN_SIGNATURE(...)                                      \
  extern "C" {                                                   \
  __device__ KILN_KEEP auto kiln_signature =                     \
      ::kiln::detail::Signature<decltype(&__VA_ARGS__)>::make(); \
  }
#if defined(KILN_EMULATOR)
#define KILN_KEEP __attribute__((used, visibility("default")))
#elif defined(__HIP_DEVICE_COMPILE__)
#define KILN_KEEP __attribute__((used))
#else
#define KILN_KEEP
#endif
