// The scalar part of <cuda_fp16.h> and <cuda_bf16.h>, where the vendor's header is not there.
#ifndef KILN_VENDOR_FLOATS
#define KILN_VENDOR_FLOATS

#define KILN_VENDOR_FLOAT(Type, Portable, word)             \
  struct Type : kiln::Portable {                            \
    using kiln::Portable::SmallFloat;                       \
  };                                                        \
  __device__ inline Type __float2##word(float value) {      \
    return value;                                           \
  }                                                         \
  __device__ inline Type __float2##word##_rn(float value) { \
    return value;                                           \
  }                                                         \
  __device__ inline float __##word##2float(Type value) {    \
    return value;                                           \
  }                                                         \
  __device__ inline Type __hadd(Type a, Type b) {           \
    return a + b;                                           \
  }                                                         \
  __device__ inline Type __hsub(Type a, Type b) {           \
    return a - b;                                           \
  }                                                         \
  __device__ inline Type __hmul(Type a, Type b) {           \
    return a * b;                                           \
  }

#ifdef KILN_EMULATOR
KILN_VENDOR_FLOAT(__half, f16, half)
typedef __half half;
#endif
#ifndef __CUDACC_RTC__
KILN_VENDOR_FLOAT(__nv_bfloat16, bf16, bfloat16)
typedef __nv_bfloat16 nv_bfloat16;
#endif

#endif
