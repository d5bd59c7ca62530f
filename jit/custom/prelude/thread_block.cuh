// The `thread_block` of <cooperative_groups.h>, for the emulator.
#pragma once

namespace cooperative_groups {

struct thread_block {
  static __device__ void sync() { __syncthreads(); }
  static __device__ unsigned thread_rank() { return kiln::detail::rank_in_block(); }
  static __device__ unsigned num_threads() { return kiln::detail::threads_in_block(); }
  static __device__ unsigned size() { return num_threads(); }
  static __device__ dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
  static __device__ dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
  static __device__ dim3 group_dim() { return {blockDim.x, blockDim.y, blockDim.z}; }
};

__device__ inline thread_block this_thread_block() {
  return {};
}

__device__ inline void sync(thread_block block) {
  block.sync();
}

}  // namespace cooperative_groups
