// All that Kiln uses of the CUDA driver, so that building needs no CUDA toolkit. A test holds these
// declarations against the real cuda.h. Entry points have the names that the library exports, in
// the versions that every driver since 12.0 has.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace kiln::cuda {

// NOLINTBEGIN(performance-enum-size): the widths are the library's.
enum class Result : int {
  success = 0,
  out_of_memory = 2,
  no_binary_for_gpu = 209,
  invalid_handle = 400,
  not_ready = 600,
  capture_implicit = 906,
};

enum class DeviceAttribute : int {
  clock_kilohertz = 13,
  multiprocessor_count = 16,
  memory_clock_kilohertz = 36,
  memory_bus_bits = 37,
  compute_capability_major = 75,
  compute_capability_minor = 76,
  max_shared_bytes_opt_in = 97,
};

enum class FunctionAttribute : int {
  max_threads = 0,
  static_shared_bytes = 1,
  max_dynamic_shared_bytes = 8
};
enum class CaptureMode : int { global = 0, relaxed = 2 };
enum class CaptureStatus : int { none = 0, active = 1 };
enum class MapElement : int { u8 = 0, u16 = 1, u32 = 2 };
enum class MapInterleave : int { none = 0 };
enum class MapSwizzle : int { bytes_128 = 3 };
enum class MapPromotion : int { bytes_128 = 2 };
enum class MapFill : int { zeros = 0 };
enum class LaunchAttributeName : int { may_start_early = 6 };
// NOLINTEND(performance-enum-size)

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kHostAllocPortable = 1;
inline constexpr unsigned kHostAllocDeviceMap = 2;
inline constexpr unsigned kAttachGlobal = 1;
inline constexpr unsigned kLazyPeerAccess = 1;
inline constexpr unsigned char kPortProgrammatic = 1;
inline constexpr unsigned char kDependencyProgrammatic = 1;
inline constexpr unsigned kUserObjectNoDestructorSync = 1;
inline constexpr unsigned kGraphUserObjectMove = 1;

// Numbers that are passed as pointers.
inline constexpr std::uintptr_t kStreamLegacy = 1;
inline constexpr std::uintptr_t kStreamPerThread = 2;
inline constexpr std::uintptr_t kLaunchBufferPointer = 1;
inline constexpr std::uintptr_t kLaunchBufferSize = 2;

using Address = std::uint64_t;
using ContextHandle = struct OpaqueContext*;
using EventHandle = struct OpaqueEvent*;
using FunctionHandle = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using GraphExecHandle = struct OpaqueGraphExec*;
using GraphNodeHandle = struct OpaqueGraphNode*;
using ModuleHandle = struct OpaqueModule*;
using StreamHandle = struct OpaqueStream*;
using UserObjectHandle = struct OpaqueUserObject*;
using TensorMapHandle = struct OpaqueTensorMap*;
using SharedBytesFunction = std::size_t (*)(int);
using HostFunction = void (*)(void*);

struct LaunchAttribute {
  LaunchAttributeName name;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfiguration {
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  unsigned dynamic_shared_bytes;
  StreamHandle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNode {
  FunctionHandle function;
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  unsigned dynamic_shared_bytes;
  void** parameters;
  void** extra;
  void* library_kernel = nullptr;  ///< These two are ignored when there is a `function`.
  ContextHandle context = nullptr;
};

struct GraphEdge {
  unsigned char from_port = 0;
  unsigned char to_port = 0;
  unsigned char type = 0;
  std::array<unsigned char, 5> reserved = {};
};

struct SharedMemoryHandle {
  std::array<char, 64> bytes;
};

/// X(symbol, its type) for each entry point that must be there.
#define KILN_CUDA_ENTRY_POINTS(X)                                                                  \
  X(cuInit, Result(unsigned))                                                                      \
  X(cuDriverGetVersion, Result(int*))                                                              \
  X(cuGetErrorName, Result(Result, const char**))                                                  \
  X(cuGetErrorString, Result(Result, const char**))                                                \
  X(cuDeviceGetCount, Result(int*))                                                                \
  X(cuDeviceGet, Result(int*, int))                                                                \
  X(cuDeviceGetName, Result(char*, int, int))                                                      \
  X(cuDeviceGetPCIBusId, Result(char*, int, int))                                                  \
  X(cuDeviceCanAccessPeer, Result(int*, int, int))                                                 \
  X(cuDeviceGetAttribute, Result(int*, DeviceAttribute, int))                                      \
  X(cuDeviceTotalMem_v2, Result(std::size_t*, int))                                                \
  X(cuDevicePrimaryCtxRetain, Result(ContextHandle*, int))                                         \
  X(cuDevicePrimaryCtxRelease_v2, Result(int))                                                     \
  X(cuDevicePrimaryCtxGetState, Result(int, unsigned*, int*))                                      \
  X(cuCtxGetDevice, Result(int*))                                                                  \
  X(cuCtxGetId, Result(ContextHandle, unsigned long long*))                                        \
  X(cuCtxEnablePeerAccess, Result(ContextHandle, unsigned))                                        \
  X(cuCtxGetCurrent, Result(ContextHandle*))                                                       \
  X(cuCtxPushCurrent_v2, Result(ContextHandle))                                                    \
  X(cuCtxPopCurrent_v2, Result(ContextHandle*))                                                    \
  X(cuCtxSynchronize, Result())                                                                    \
  X(cuMemGetInfo_v2, Result(std::size_t*, std::size_t*))                                           \
  X(cuMemAlloc_v2, Result(Address*, std::size_t))                                                  \
  X(cuMemFree_v2, Result(Address))                                                                 \
  X(cuMemHostAlloc, Result(void**, std::size_t, unsigned))                                         \
  X(cuMemFreeHost, Result(void*))                                                                  \
  X(cuMemAllocManaged, Result(Address*, std::size_t, unsigned))                                    \
  X(cuMemGetAddressRange_v2, Result(Address*, std::size_t*, Address))                              \
  X(cuIpcGetMemHandle, Result(SharedMemoryHandle*, Address))                                       \
  X(cuIpcOpenMemHandle_v2, Result(Address*, SharedMemoryHandle, unsigned))                         \
  X(cuIpcCloseMemHandle, Result(Address))                                                          \
  X(cuMemcpyHtoDAsync_v2, Result(Address, const void*, std::size_t, StreamHandle))                 \
  X(cuMemcpyDtoHAsync_v2, Result(void*, Address, std::size_t, StreamHandle))                       \
  X(cuMemcpyAsync, Result(Address, Address, std::size_t, StreamHandle))                            \
  X(cuModuleLoadData, Result(ModuleHandle*, const void*))                                          \
  X(cuModuleUnload, Result(ModuleHandle))                                                          \
  X(cuModuleGetFunction, Result(FunctionHandle*, ModuleHandle, const char*))                       \
  X(cuModuleGetGlobal_v2, Result(Address*, std::size_t*, ModuleHandle, const char*))               \
  X(cuOccupancyMaxPotentialBlockSize,                                                              \
    Result(int*, int*, FunctionHandle, SharedBytesFunction, std::size_t, int))                     \
  X(cuFuncGetAttribute, Result(int*, FunctionAttribute, FunctionHandle))                           \
  X(cuFuncSetAttribute, Result(FunctionHandle, FunctionAttribute, int))                            \
  X(cuLaunchKernel, Result(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned,       \
                           unsigned, unsigned, StreamHandle, void**, void**))                      \
  X(cuTensorMapEncodeTiled,                                                                        \
    Result(TensorMapHandle, MapElement, unsigned, void*, const std::uint64_t*,                     \
           const std::uint64_t*, const unsigned*, const unsigned*, MapInterleave, MapSwizzle,      \
           MapPromotion, MapFill))                                                                 \
  X(cuLaunchKernelEx, Result(const LaunchConfiguration*, FunctionHandle, void**, void**))          \
  X(cuStreamCreate, Result(StreamHandle*, unsigned))                                               \
  X(cuStreamQuery, Result(StreamHandle))                                                           \
  X(cuStreamSynchronize, Result(StreamHandle))                                                     \
  X(cuStreamWaitEvent, Result(StreamHandle, EventHandle, unsigned))                                \
  X(cuStreamIsCapturing, Result(StreamHandle, CaptureStatus*))                                     \
  X(cuStreamGetCaptureInfo_v2, Result(StreamHandle, CaptureStatus*, std::uint64_t*, GraphHandle*,  \
                                      const GraphNodeHandle**, std::size_t*))                      \
  X(cuThreadExchangeStreamCaptureMode, Result(CaptureMode*))                                       \
  X(cuUserObjectCreate, Result(UserObjectHandle*, void*, HostFunction, unsigned, unsigned))        \
  X(cuUserObjectRelease, Result(UserObjectHandle, unsigned))                                       \
  X(cuGraphRetainUserObject, Result(GraphHandle, UserObjectHandle, unsigned, unsigned))            \
  X(cuGraphCreate, Result(GraphHandle*, unsigned))                                                 \
  X(cuGraphAddKernelNode_v2,                                                                       \
    Result(GraphNodeHandle*, GraphHandle, const GraphNodeHandle*, std::size_t, const KernelNode*)) \
  X(cuGraphInstantiateWithFlags, Result(GraphExecHandle*, GraphHandle, unsigned long long))        \
  X(cuGraphExecKernelNodeSetParams_v2,                                                             \
    Result(GraphExecHandle, GraphNodeHandle, const KernelNode*))                                   \
  X(cuGraphLaunch, Result(GraphExecHandle, StreamHandle))                                          \
  X(cuGraphExecDestroy, Result(GraphExecHandle))                                                   \
  X(cuGraphDestroy, Result(GraphHandle))                                                           \
  X(cuEventCreate, Result(EventHandle*, unsigned))                                                 \
  X(cuEventRecord, Result(EventHandle, StreamHandle))                                              \
  X(cuEventQuery, Result(EventHandle))                                                             \
  X(cuEventSynchronize, Result(EventHandle))                                                       \
  X(cuEventElapsedTime, Result(float*, EventHandle, EventHandle))

/// Those that came with CUDA 12.3, and are used only where kernels can start early.
#define KILN_CUDA_LATER_ENTRY_POINTS(X)                                                            \
  X(cuGraphAddDependencies_v2, Result(GraphHandle, const GraphNodeHandle*, const GraphNodeHandle*, \
                                      const GraphEdge*, std::size_t))

struct Api {
#define KILN_DECLARE(symbol, type) std::add_pointer_t<type> symbol = nullptr;
  KILN_CUDA_ENTRY_POINTS(KILN_DECLARE)
  KILN_CUDA_LATER_ENTRY_POINTS(KILN_DECLARE)
#undef KILN_DECLARE
};

}  // namespace kiln::cuda
