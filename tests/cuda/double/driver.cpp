// The entry points of the stand-in for libcuda: an H100 with little memory, whose every kernel is
// the tests' SlowAdd.
#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "tests/cuda/double/model.hpp"

namespace kiln::cuda {
namespace {

constexpr Result kDone = Result::success;
constexpr int kGeneration = 90;
constexpr std::size_t kParameterBytes = offsetof(SlowAdd, addend) + sizeof(int);

template <class T, class Value>
Result answer(T* out, Value value) {
  *out = value;
  return kDone;
}

Result check_image(const char* image) {
  if (std::strncmp(image, ELFMAG, SELFMAG) != 0) {
    constexpr const char* kDirective = ".version ";
    const char* version = std::strstr(image, kDirective);
    demand(version != nullptr, "an image is a cubin or PTX");
    return std::atoi(version + std::strlen(kDirective)) > 9 ? kUnsupportedPtxVersion : kDone;
  }
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  const unsigned generation =
      (header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0)) & 0xff;
  return generation == kGeneration ? kDone : Result::no_binary_for_gpu;
}

Result map_memory(void** address, std::size_t bytes) {
  return unsafe_in_capture([&](Model& model) {
    if (model.allocated_bytes + bytes > Model::kMemoryBytes) {
      return Result::out_of_memory;
    }
    *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    demand(*address != MAP_FAILED, "the host has address space");
    model.allocations[std::bit_cast<std::uintptr_t>(*address)] = bytes;
    model.allocated_bytes += bytes;
    return kDone;
  });
}

Result submit(StreamHandle stream, const Operation& operation) {
  return in_context([&](Model& model) {
    model.stream(stream).submit(operation);
    return kDone;
  });
}

Result submit_copy(void* to, const void* from, std::size_t bytes, Address on_device,
                   StreamHandle stream) {
  return submit(stream, [=] {
    demand(Model::get().is_mapped(std::bit_cast<void*>(on_device), bytes), "a copy is in bounds");
    std::memcpy(to, from, bytes);
  });
}

void run_kernel(const OpaqueFunction& function, const SlowAdd& arguments, unsigned threads) {
  demand(function.loaded, "a module is loaded while its kernels run");
  demand(Model::get().is_mapped(arguments.out, threads * sizeof(int)) &&
             Model::get().is_mapped(arguments.in, threads * sizeof(int)),
         "a kernel's memory is allocated while it runs");
  for (unsigned thread = 0; thread < threads; ++thread) {
    static_cast<int*>(arguments.out)[thread] =
        static_cast<const int*>(arguments.in)[thread] + arguments.addend;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

// Declared from Kiln's list, so that a definition of another type does not compile.
#define KILN_DECLARE(symbol, type) std::type_identity_t<type> symbol;
KILN_CUDA_ENTRY_POINTS(KILN_DECLARE)
KILN_CUDA_CALLER_ENTRY_POINTS(KILN_DECLARE)

Result cuInit(unsigned) {
  return kDone;
}

Result cuDriverGetVersion(int* version) {
  return answer(version, 13000);
}

Result cuGetErrorName(Result, const char** name) {
  return answer(name, "CUDA_ERROR");
}

Result cuGetErrorString(Result, const char** words) {
  return answer(words, "refused by the double");
}

Result cuDeviceGetCount(int* count) {
  return answer(count, 1);
}

Result cuDeviceGet(int* device, int ordinal) {
  return answer(device, ordinal);
}

Result cuDeviceGetName(char* name, int length, int) {
  std::snprintf(name, length, "CUDA test double");
  return kDone;
}

Result cuDeviceGetAttribute(int* value, DeviceAttribute which, int) {
  if (which == DeviceAttribute::multiprocessor_count) {
    return answer(value, 108);
  }
  if (which == DeviceAttribute::clock_kilohertz) {
    return answer(value, 1'410'000);
  }
  if (which == DeviceAttribute::memory_clock_kilohertz) {
    return answer(value, 1'215'000);
  }
  if (which == DeviceAttribute::memory_bus_bits) {
    return answer(value, 5120);
  }
  if (which == DeviceAttribute::max_shared_bytes_opt_in) {
    return answer(value, 227 << 10);
  }
  return answer(value, which == DeviceAttribute::compute_capability_major ? kGeneration / 10 : 0);
}

Result cuDeviceTotalMem_v2(std::size_t* bytes, int) {
  return answer(bytes, Model::kMemoryBytes);
}

Result cuDevicePrimaryCtxRetain(ContextHandle* context, int) {
  return answer(context, &Model::get().primary);
}

Result cuCtxGetCurrent(ContextHandle* context) {
  const std::vector<ContextHandle>& contexts = this_thread().contexts;
  return answer(context, contexts.empty() ? nullptr : contexts.back());
}

Result cuCtxPushCurrent_v2(ContextHandle context) {
  this_thread().contexts.push_back(context);
  return kDone;
}

Result cuCtxPopCurrent_v2(ContextHandle* context) {
  cuCtxGetCurrent(context);
  this_thread().contexts.pop_back();
  return kDone;
}

Result cuCtxCreate_v2(ContextHandle* context, unsigned, int) {
  *context = new OpaqueContext;
  return cuCtxPushCurrent_v2(*context);
}

Result cuCtxDestroy_v2(ContextHandle context) {
  std::erase(this_thread().contexts, context);
  delete context;
  return kDone;
}

Result cuCtxSynchronize() {
  return unsafe_in_capture([&](Model& model) {
    model.run_all();
    return kDone;
  });
}

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return in_context([&](Model& model) {
    *total = Model::kMemoryBytes;
    return answer(free, *total - model.allocated_bytes);
  });
}

Result cuMemAlloc_v2(Address* address, std::size_t bytes) {
  void* pointer = nullptr;
  const Result result = map_memory(&pointer, bytes);
  *address = std::bit_cast<Address>(pointer);
  return result;
}

Result cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
  return map_memory(address, bytes);
}

Result cuMemFree_v2(Address address) {
  return unsafe_in_capture([&](Model& model) {
    model.run_all();
    const auto allocation = model.allocations.extract(address);
    demand(!allocation.empty(), "memory is freed once");
    munmap(std::bit_cast<void*>(address), allocation.mapped());
    model.allocated_bytes -= allocation.mapped();
    return kDone;
  });
}

Result cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, StreamHandle stream) {
  return submit_copy(std::bit_cast<void*>(to), from, bytes, to, stream);
}

Result cuMemcpyDtoHAsync_v2(void* to, Address from, std::size_t bytes, StreamHandle stream) {
  return submit_copy(to, std::bit_cast<void*>(from), bytes, from, stream);
}

Result cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  return cuMemcpyDtoHAsync_v2(std::bit_cast<void*>(to), from, bytes, stream);
}

Result cuModuleLoadData(ModuleHandle* module, const void* image) {
  return unsafe_in_capture([&](Model& model) {
    const Result result = check_image(static_cast<const char*>(image));
    return result == kDone ? answer(module, &model.modules.emplace_back()) : result;
  });
}

Result cuModuleUnload(ModuleHandle module) {
  return unsafe_in_capture([&](Model& model) {
    model.run_all();
    demand(std::exchange(module->loaded, false), "a module is unloaded once");
    return kDone;
  });
}

Result cuModuleGetFunction(FunctionHandle* function, ModuleHandle module, const char*) {
  return answer(function, module);
}

// The card that is modelled has no copy engine.
Result cuTensorMapEncodeTiled(TensorMapHandle, MapElement, unsigned, void*, const std::uint64_t*,
                              const std::uint64_t*, const unsigned*, const unsigned*, MapInterleave,
                              MapSwizzle, MapPromotion, MapFill) {
  return Result::invalid_handle;
}

Result cuFuncGetAttribute(int* value, FunctionAttribute name, FunctionHandle) {
  return answer(value, name == FunctionAttribute::max_threads ? 1024 : 0);
}

// Each of 100 multiprocessors holds 2048 threads and 200 KiB of shared memory.
Result cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads, FunctionHandle function,
                                        SharedBytesFunction by_size, std::size_t shared_bytes,
                                        int limit) {
  demand(by_size == nullptr && limit > 0 && limit <= 1024, "a block's limit is given");
  demand(std::cmp_less_equal(shared_bytes, function->max_dynamic_shared_bytes),
         "large shared memory is allowed before it is asked about");
  *threads = limit;
  const std::size_t fitting = std::size_t{200} * 1024 / std::max<std::size_t>(shared_bytes, 1);
  return answer(blocks, 100 * static_cast<int>(std::min<std::size_t>(2048 / limit, fitting)));
}

// The double's modules have no variables.
Result cuModuleGetGlobal_v2(Address*, std::size_t*, ModuleHandle, const char*) {
  return Result{500};  // CUDA_ERROR_NOT_FOUND
}

Result cuFuncSetAttribute(FunctionHandle function, FunctionAttribute, int value) {
  return answer(&function->max_dynamic_shared_bytes, value);
}

Result cuLaunchKernel(FunctionHandle function, unsigned, unsigned, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned shared_bytes, StreamHandle stream, void**,
                      void** extra) {
  demand(extra[0] == std::bit_cast<void*>(kLaunchBufferPointer) &&
             extra[2] == std::bit_cast<void*>(kLaunchBufferSize) && extra[4] == nullptr,
         "arguments come as one buffer");
  if (*static_cast<std::size_t*>(extra[3]) != kParameterBytes ||
      std::cmp_greater(shared_bytes, function->max_dynamic_shared_bytes)) {
    return kLaunchOutOfResources;
  }
  SlowAdd arguments = {};
  std::memcpy(&arguments, extra[1], kParameterBytes);
  return submit(stream, [=] { run_kernel(*function, arguments, threads); });
}

Result cuLaunchKernelEx(const LaunchConfiguration* launch, FunctionHandle function,
                        void** parameters, void** extra) {
  const auto [blocks, threads] = std::pair(launch->blocks, launch->threads);
  return cuLaunchKernel(function, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
                        threads[2], launch->dynamic_shared_bytes, launch->stream, parameters,
                        extra);
}

Result cuStreamCreate(StreamHandle* stream, unsigned) {
  return in_context([&](Model& model) { return answer(stream, &model.streams.emplace_back()); });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  return in_context([&](Model& model) { return answer(&model.stream(stream).destroyed, true); });
}

Result cuStreamQuery(StreamHandle stream) {
  return unsafe_in_capture([&](Model& model) {
    demand(model.stream(stream).capture == nullptr, "a capturing stream is not queried");
    return model.stream(stream).queue.empty() ? kDone : kNotReady;
  });
}

Result cuStreamSynchronize(StreamHandle stream) {
  return unsafe_in_capture([&](Model& model) {
    demand(model.stream(stream).capture == nullptr, "a capturing stream is not waited for");
    model.stream(stream).run_all();
    return kDone;
  });
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned) {
  return submit(stream, [mark = *event] { mark.stream->run_until(mark.position); });
}

Result cuEventCreate(EventHandle* event, unsigned) {
  return in_context([&](Model& model) { return answer(event, &model.events.emplace_back()); });
}

Result cuEventRecord(EventHandle event, StreamHandle stream) {
  return in_context([&](Model& model) {
    OpaqueStream& marked = model.stream(stream);
    return answer(event, OpaqueEvent{&marked, marked.finished + marked.queue.size()});
  });
}

Result cuEventQuery(EventHandle event) {
  return unsafe_in_capture(
      [&](Model&) { return event->stream->finished < event->position ? kNotReady : kDone; });
}

Result cuEventSynchronize(EventHandle event) {
  return unsafe_in_capture([&](Model&) {
    event->stream->run_until(event->position);
    return kDone;
  });
}

Result cuEventElapsedTime(float* milliseconds, EventHandle, EventHandle end) {
  return end->stream->finished < end->position ? kNotReady : answer(milliseconds, 0.0F);
}

Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  std::swap(*mode, this_thread().mode);
  return kDone;
}

Result cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode) {
  return in_context([&](Model& model) {
    return answer(&model.stream(stream).capture, new OpaqueGraph{.id = ++model.captures_begun});
  });
}

Result cuStreamEndCapture(StreamHandle stream, GraphHandle* graph) {
  return in_context([&](Model& model) {
    *graph = std::exchange(model.stream(stream).capture, nullptr);
    return (*graph)->spoilt ? kCaptureInvalidated : kDone;
  });
}

Result cuStreamIsCapturing(StreamHandle stream, CaptureStatus* status) {
  return in_context([&](Model& model) {
    return answer(status, model.stream(stream).capture != nullptr ? CaptureStatus::active
                                                                  : CaptureStatus::none);
  });
}

Result cuStreamGetCaptureInfo_v2(StreamHandle stream, CaptureStatus* status, std::uint64_t* id,
                                 GraphHandle* graph, const GraphNodeHandle**, std::size_t*) {
  *graph = Model::get().stream(stream).capture;
  *id = *graph != nullptr ? (*graph)->id : 0;
  return cuStreamIsCapturing(stream, status);
}

Result cuUserObjectCreate(UserObjectHandle* object, void* pointer, HostFunction destroy, unsigned,
                          unsigned) {
  return answer(object, new OpaqueUserObject(pointer, destroy));
}

Result cuUserObjectRelease(UserObjectHandle object, unsigned) {
  delete object;
  return kDone;
}

Result cuGraphRetainUserObject(GraphHandle graph, UserObjectHandle object, unsigned,
                               unsigned flags) {
  demand(flags == kGraphUserObjectMove, "an object's one reference moves to its graph");
  graph->objects.emplace_back(object);
  return kDone;
}

Result cuGraphGetNodes(GraphHandle graph, GraphNodeHandle*, std::size_t* count) {
  return answer(count, graph->nodes.size());
}

Result cuGraphInstantiateWithFlags(GraphExecHandle* replay, GraphHandle graph, unsigned long long) {
  return answer(replay, new OpaqueGraphExec{*graph});
}

Result cuGraphLaunch(GraphExecHandle replay, StreamHandle stream) {
  return submit(stream, [graph = *replay] {
    for (const Operation& node : graph.nodes) {
      node();
    }
  });
}

Result cuGraphDestroy(GraphHandle graph) {
  delete graph;
  return kDone;
}

Result cuGraphExecDestroy(GraphExecHandle replay) {
  delete replay;
  return kDone;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace kiln::cuda
