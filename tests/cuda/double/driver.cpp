// The entry points of the stand-in for libcuda: two H100s with little memory, whose every kernel is
// the tests' SlowAdd. CUDA_DOUBLE_VERSION and CUDA_DOUBLE_GENERATION make the driver or the cards
// older.
#include <elf.h>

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

constexpr int kGeneration = 90;
constexpr std::size_t kParameterBytes = offsetof(SlowAdd, addend) + sizeof(int);

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::atoi(text) : otherwise;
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

bool can_reach(const OpaqueFunction& function, const void* address, std::size_t bytes) {
  const Allocation* found = Model::get().find(address, bytes);
  return found != nullptr &&
         (found->context == function.context || found->kind == Allocation::Kind::pinned);
}

void run_kernel(const OpaqueFunction& function, const SlowAdd& arguments, unsigned threads) {
  demand(function.loaded, "a module is loaded while its kernels run");
  demand(can_reach(function, arguments.out, threads * sizeof(int)) &&
             can_reach(function, arguments.in, threads * sizeof(int)),
         "a kernel's memory is allocated, in its context, while it runs");
  for (unsigned thread = 0; thread < threads; ++thread) {
    static_cast<int*>(arguments.out)[thread] =
        static_cast<const int*>(arguments.in)[thread] + arguments.addend;
  }
}

}  // namespace

Result kernel_operation(const KernelNode& launch, Operation& operation) {
  void** extra = launch.extra;
  demand(launch.function->context == current_context(), "a kernel is used in its own context");
  demand(launch.parameters == nullptr && extra[0] == std::bit_cast<void*>(kLaunchBufferPointer) &&
             extra[2] == std::bit_cast<void*>(kLaunchBufferSize) && extra[4] == nullptr,
         "arguments come as one buffer");
  if (*static_cast<std::size_t*>(extra[3]) != kParameterBytes ||
      std::cmp_greater(launch.dynamic_shared_bytes, launch.function->max_dynamic_shared_bytes)) {
    return kLaunchOutOfResources;
  }
  SlowAdd arguments = {};
  std::memcpy(&arguments, extra[1], kParameterBytes);
  operation = [arguments, function = launch.function, threads = launch.threads[0]] {
    run_kernel(*function, arguments, threads);
  };
  return kDone;
}

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

void cuda_double_counts(DoubleCounts* counts) {
  const std::scoped_lock lock(Model::get().mutex);
  *counts = Model::get().counts;
}

Result cuInit(unsigned) {
  return kDone;
}

Result cuDriverGetVersion(int* version) {
  return answer(version, number_in("CUDA_DOUBLE_VERSION", 13000));
}

Result cuGetErrorName(Result, const char** name) {
  return answer(name, "CUDA_ERROR");
}

Result cuGetErrorString(Result, const char** words) {
  return answer(words, "refused by the double");
}

Result cuDeviceGetCount(int* count) {
  return answer(count, Model::kDevices);
}

Result cuDeviceGet(int* device, int ordinal) {
  return ordinal < Model::kDevices ? answer(device, ordinal) : kInvalidValue;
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
  const int generation = number_in("CUDA_DOUBLE_GENERATION", kGeneration);
  const bool is_major = which == DeviceAttribute::compute_capability_major;
  return answer(value, is_major ? generation / 10 : generation % 10);
}

Result cuDeviceTotalMem_v2(std::size_t* bytes, int) {
  return answer(bytes, Model::kMemoryBytes);
}

Result cuDeviceGetPCIBusId(char* text, int length, int device) {
  std::snprintf(text, length, "0000:%X:00.0", 0x3B + device);
  return kDone;
}

Result cuDeviceCanAccessPeer(int* possible, int device, int peer) {
  demand(device != peer, "a peer is another device");
  return answer(possible, 1);
}

Result cuCtxEnablePeerAccess(ContextHandle peer, unsigned flags) {
  return unsafe_in_capture([&](Model& model) {
    demand(flags == 0 && peer->device != current_context()->device, "a peer is another device");
    ++model.counts.peers_enabled;
    return kDone;
  });
}

Result cuDevicePrimaryCtxRetain(ContextHandle* context, int device) {
  const std::scoped_lock lock(Model::get().mutex);
  ++Model::get().primary.at(device).retained;
  return answer(context, &Model::get().primary.at(device));
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  const std::scoped_lock lock(Model::get().mutex);
  demand(--Model::get().primary.at(device).retained > 0, "a context in use is not destroyed");
  return kDone;
}

Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  const std::scoped_lock lock(Model::get().mutex);
  *flags = 0;
  return answer(active, Model::get().primary.at(device).retained > 0 ? 1 : 0);
}

Result cuCtxGetCurrent(ContextHandle* context) {
  return answer(context, current_context());
}

Result cuCtxGetDevice(int* device) {
  return in_context([&](Model&) { return answer(device, current_context()->device); });
}

Result cuCtxGetId(ContextHandle context, unsigned long long* id) {
  return answer(id, context->id);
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

Result cuCtxCreate_v2(ContextHandle* context, unsigned, int device) {
  *context = new OpaqueContext{device, ++Model::get().contexts_made};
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

Result cuModuleLoadData(ModuleHandle* module, const void* image) {
  return unsafe_in_capture([&](Model& model) {
    const Result result = check_image(static_cast<const char*>(image));
    model.counts.modules_loaded += result == kDone ? 1 : 0;
    return result == kDone ? answer(module, &model.modules.emplace_back()) : result;
  });
}

Result cuModuleUnload(ModuleHandle module) {
  return unsafe_in_capture([&](Model& model) {
    model.run_all();
    demand(std::exchange(module->loaded, false), "a module is unloaded once");
    for (const OpaqueGraphExec* graph : model.executables) {
      demand(std::ranges::count(graph->functions, module) == 0,
             "a graph is destroyed before its kernels are unloaded");
    }
    --model.counts.modules_loaded;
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
                      unsigned, unsigned, unsigned shared_bytes, StreamHandle stream,
                      void** parameters, void** extra) {
  return in_context([&](Model& model) {
    Operation operation;
    const Result result =
        kernel_operation({function, {}, {threads}, shared_bytes, parameters, extra}, operation);
    if (result == kDone) {
      ++model.counts.kernel_launches;
      model.stream(stream).submit(std::move(operation));
    }
    return result;
  });
}

Result cuLaunchKernelEx(const LaunchConfiguration* launch, FunctionHandle function,
                        void** parameters, void** extra) {
  const auto [blocks, threads] = std::pair(launch->blocks, launch->threads);
  return cuLaunchKernel(function, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
                        threads[2], launch->dynamic_shared_bytes, launch->stream, parameters,
                        extra);
}

Result cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return in_context([&](Model& model) {
    model.streams.emplace_back().is_blocking = flags != kStreamNonBlocking;
    return answer(stream, &model.streams.back());
  });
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
    return answer(event, OpaqueEvent{&marked, marked.finished + marked.queue.size(),
                                     marked.capture != nullptr});
  });
}

Result cuEventQuery(EventHandle event) {
  demand(!event->is_captured, "a captured event is not queried");
  return unsafe_in_capture(
      [&](Model&) { return event->stream->finished < event->position ? kNotReady : kDone; });
}

Result cuEventSynchronize(EventHandle event) {
  demand(!event->is_captured, "a captured event is not waited for");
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
    if (stream == nullptr && model.has_blocking_capture()) {
      return Result::capture_implicit;
    }
    return answer(status, model.stream(stream).capture != nullptr ? CaptureStatus::active
                                                                  : CaptureStatus::none);
  });
}

Result cuStreamGetCaptureInfo_v2(StreamHandle stream, CaptureStatus* status, std::uint64_t* id,
                                 GraphHandle* graph, const GraphNodeHandle**, std::size_t*) {
  in_context([&](Model& model) { return answer(graph, model.stream(stream).capture); });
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

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace kiln::cuda
