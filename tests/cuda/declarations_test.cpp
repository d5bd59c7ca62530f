// Holds Kiln's declarations of the driver and NVRTC against NVIDIA's headers.
#include <doctest/doctest.h>

#include <string>
#include <type_traits>

#include "jit/compilers/nvrtc_api.hpp"
#include "tests/cuda/caller_api.hpp"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)

// With this, the header declares each entry point under the name that the library exports.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(readability-identifier-naming)
#include <cuda.h>
#include <nvrtc.h>

namespace {

/// A type as the calling convention sees it, with the names of handles and enums left out.
template <class T>
std::string shape_of();

template <class Returned, class... Parameters>
std::string shape_of_function(Returned (*)(Parameters...)) {
  return (shape_of<Returned>() + "(") + (std::string() + ... + (shape_of<Parameters>() + ",")) +
         ")";
}

template <class T>
std::string shape_of() {
  if constexpr (std::is_const_v<T>) {
    return shape_of<std::remove_const_t<T>>() + " const";
  } else if constexpr (std::is_pointer_v<T>) {
    return shape_of<std::remove_pointer_t<T>>() + "*";
  } else if constexpr (std::is_function_v<T>) {
    return shape_of_function(static_cast<T*>(nullptr));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    const char* kind = std::is_enum_v<T> ? "enum" : std::is_integral_v<T> ? "int" : "float";
    return (std::is_unsigned_v<T> ? "u" : "") + (kind + std::to_string(sizeof(T)));
  } else {
    return std::is_void_v<T> ? "void" : "opaque";
  }
}

#define KILN_COMPARE(symbol, type) CHECK(shape_of<type>() == shape_of<decltype(::symbol)>());
#define KILN_SAME(ours, theirs) CHECK((long long)(ours) == (long long)(theirs))

TEST_CASE("the driver is declared as in cuda.h") {
  using namespace kiln::cuda;
  KILN_CUDA_ENTRY_POINTS(KILN_COMPARE)
  KILN_CUDA_LATER_ENTRY_POINTS(KILN_COMPARE)
  KILN_CUDA_CALLER_ENTRY_POINTS(KILN_COMPARE)
  KILN_SAME(DeviceAttribute::clock_kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  KILN_SAME(DeviceAttribute::memory_clock_kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  KILN_SAME(DeviceAttribute::memory_bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  KILN_SAME(sizeof(KernelNode), sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
  KILN_SAME(offsetof(KernelNode, threads), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, blockDimX));
  KILN_SAME(offsetof(KernelNode, dynamic_shared_bytes),
            offsetof(CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes));
  KILN_SAME(offsetof(KernelNode, parameters), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
  KILN_SAME(offsetof(KernelNode, extra), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, extra));
  KILN_SAME(sizeof(GraphEdge), sizeof(CUgraphEdgeData));
  KILN_SAME(offsetof(GraphEdge, from_port), offsetof(CUgraphEdgeData, from_port));
  KILN_SAME(offsetof(GraphEdge, type), offsetof(CUgraphEdgeData, type));
  KILN_SAME(kPortProgrammatic, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
  KILN_SAME(kDependencyProgrammatic, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
  KILN_SAME(sizeof(SharedMemoryHandle), sizeof(CUipcMemHandle));
  KILN_SAME(kLazyPeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  KILN_SAME(kAttachGlobal, CU_MEM_ATTACH_GLOBAL);
  KILN_SAME(kHostAllocPortable, CU_MEMHOSTALLOC_PORTABLE);
  KILN_SAME(Result::capture_implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  KILN_SAME(Result::not_ready, CUDA_ERROR_NOT_READY);
  KILN_SAME(DeviceAttribute::multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  KILN_SAME(MapElement::u8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  KILN_SAME(MapElement::u16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  KILN_SAME(MapElement::u32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
  KILN_SAME(MapInterleave::none, CU_TENSOR_MAP_INTERLEAVE_NONE);
  KILN_SAME(MapSwizzle::bytes_128, CU_TENSOR_MAP_SWIZZLE_128B);
  KILN_SAME(MapPromotion::bytes_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  KILN_SAME(MapFill::zeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  KILN_SAME(LaunchAttributeName::may_start_early,
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  KILN_SAME(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  KILN_SAME(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  KILN_SAME(offsetof(LaunchConfiguration, stream), offsetof(CUlaunchConfig, hStream));
  KILN_SAME(offsetof(LaunchConfiguration, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  KILN_SAME(Result::success, CUDA_SUCCESS);
  KILN_SAME(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  KILN_SAME(Result::no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
  KILN_SAME(Result::invalid_handle, CUDA_ERROR_INVALID_HANDLE);
  KILN_SAME(DeviceAttribute::compute_capability_major,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  KILN_SAME(DeviceAttribute::compute_capability_minor,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  KILN_SAME(DeviceAttribute::max_shared_bytes_opt_in,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  KILN_SAME(FunctionAttribute::max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  KILN_SAME(FunctionAttribute::static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  KILN_SAME(FunctionAttribute::max_dynamic_shared_bytes,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  KILN_SAME(CaptureMode::global, CU_STREAM_CAPTURE_MODE_GLOBAL);
  KILN_SAME(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  KILN_SAME(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
  KILN_SAME(CaptureStatus::active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  KILN_SAME(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  KILN_SAME(kHostAllocDeviceMap, CU_MEMHOSTALLOC_DEVICEMAP);
  KILN_SAME(kUserObjectNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  KILN_SAME(kGraphUserObjectMove, CU_GRAPH_USER_OBJECT_MOVE);
  KILN_SAME(kStreamLegacy, CU_STREAM_LEGACY);
  KILN_SAME(kStreamPerThread, CU_STREAM_PER_THREAD);
  KILN_SAME(kLaunchBufferPointer, CU_LAUNCH_PARAM_BUFFER_POINTER);
  KILN_SAME(kLaunchBufferSize, CU_LAUNCH_PARAM_BUFFER_SIZE);
  KILN_SAME(0, CU_LAUNCH_PARAM_END);
}

TEST_CASE("NVRTC is declared as in nvrtc.h") {
  using namespace kiln::nvrtc;
  KILN_NVRTC_ENTRY_POINTS(KILN_COMPARE)
  KILN_SAME(Result::success, NVRTC_SUCCESS);
}

}  // namespace

#else

TEST_CASE("the driver and NVRTC are declared as in NVIDIA's headers") {
  MESSAGE("skipped: the CUDA toolkit's headers are not installed");
}

#endif
