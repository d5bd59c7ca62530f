// The part of HIP that generated source uses, written on clang's built-ins and AMD's device
// libraries. It stands in for hipRTC's own header, which takes longer to parse than most kernels
// take to compile.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

#define KILN_HIP_BOUNDS(threads, waves, ...) \
  __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) KILN_HIP_BOUNDS(__VA_ARGS__, 1)

#define KILN_HIP_INLINE static __device__ inline __attribute__((always_inline))
#define KILN_HIP_LIBRARY extern "C" __device__ __attribute__((const))

struct KilnHipIndex {
  unsigned x, y, z;
};
KILN_HIP_LIBRARY unsigned long __ockl_get_local_id(unsigned), __ockl_get_group_id(unsigned),
    __ockl_get_local_size(unsigned), __ockl_get_num_groups(unsigned);
#define KILN_HIP_INDEX(of) (KilnHipIndex{(unsigned)of(0), (unsigned)of(1), (unsigned)of(2)})
#define threadIdx KILN_HIP_INDEX(__ockl_get_local_id)
#define blockIdx KILN_HIP_INDEX(__ockl_get_group_id)
#define blockDim KILN_HIP_INDEX(__ockl_get_local_size)
#define gridDim KILN_HIP_INDEX(__ockl_get_num_groups)

#define __uint_as_float(bits) __builtin_bit_cast(float, (unsigned)(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, (float)(value))
#define __longlong_as_double(bits) __builtin_bit_cast(double, (long long)(bits))
#define __double_as_longlong(value) __builtin_bit_cast(long long, (double)(value))

KILN_HIP_INLINE __attribute__((convergent)) void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KILN_HIP_INLINE void __threadfence_system() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}

// The instruction takes a byte address, modulo the wave.
template <class T>
KILN_HIP_INLINE T __shfl(T value, unsigned lane) {
  struct Words {
    int each[sizeof(T) / 4];
  } words = __builtin_bit_cast(Words, value);
  for (int& word : words.each) {
    word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
  }
  return __builtin_bit_cast(T, words);
}

template <class T>
KILN_HIP_INLINE T __shfl_xor(T value, unsigned bits) {
  return __shfl(value, __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)) ^ bits);
}

template <class T>
KILN_HIP_INLINE T atomicAdd(T* address, T value) {
  return __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <class T>
KILN_HIP_INLINE T atomicCAS(T* address, T expected, T value) {
  __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}

#define KILN_HIP_FORWARD(name, to)                  \
  template <class... Operands>                      \
  KILN_HIP_INLINE auto name(Operands... operands) { \
    return to(operands...);                         \
  }
#define KILN_HIP_BUILT_IN(name) \
  KILN_HIP_FORWARD(name##f, __builtin_##name##f) KILN_HIP_FORWARD(name, __builtin_##name)
#define KILN_HIP_OCML(name) \
  KILN_HIP_FORWARD(name##f, __ocml_##name##_f32) KILN_HIP_FORWARD(name, __ocml_##name##_f64)
#define KILN_HIP_UNARY(name)                           \
  KILN_HIP_LIBRARY float __ocml_##name##_f32(float);   \
  KILN_HIP_LIBRARY double __ocml_##name##_f64(double); \
  KILN_HIP_OCML(name)
#define KILN_HIP_BINARY(name)                                  \
  KILN_HIP_LIBRARY float __ocml_##name##_f32(float, float);    \
  KILN_HIP_LIBRARY double __ocml_##name##_f64(double, double); \
  KILN_HIP_OCML(name)

// clang-format off
KILN_HIP_BUILT_IN(fabs) KILN_HIP_BUILT_IN(floor) KILN_HIP_BUILT_IN(ceil) KILN_HIP_BUILT_IN(rint)
KILN_HIP_BUILT_IN(sqrt) KILN_HIP_BUILT_IN(fma) KILN_HIP_BUILT_IN(fmax) KILN_HIP_BUILT_IN(fmin)
KILN_HIP_UNARY(rsqrt) KILN_HIP_UNARY(erf)
KILN_HIP_UNARY(exp) KILN_HIP_UNARY(exp2) KILN_HIP_UNARY(expm1)
KILN_HIP_UNARY(log) KILN_HIP_UNARY(log2) KILN_HIP_UNARY(log10) KILN_HIP_UNARY(log1p)
KILN_HIP_UNARY(sin) KILN_HIP_UNARY(cos) KILN_HIP_UNARY(tan)
KILN_HIP_UNARY(asin) KILN_HIP_UNARY(acos) KILN_HIP_UNARY(atan)
KILN_HIP_UNARY(sinh) KILN_HIP_UNARY(cosh) KILN_HIP_UNARY(tanh)
KILN_HIP_UNARY(asinh) KILN_HIP_UNARY(acosh) KILN_HIP_UNARY(atanh)
KILN_HIP_BINARY(pow) KILN_HIP_BINARY(fmod) KILN_HIP_BINARY(atan2)
    // clang-format on
