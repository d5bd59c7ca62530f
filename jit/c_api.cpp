#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <memory_resource>
#include <new>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"
#include "kiln/jit.hpp"
#include "kiln/kiln.h"
#include "kiln/tune.hpp"

// NOLINTBEGIN(readability-identifier-naming): the C API's names.
struct kiln_stream {
  kiln::Stream value;
};

struct kiln_tensor {
  kiln::Tensor value;
};

struct kiln_function {
  kiln::Function value;
};
// NOLINTEND(readability-identifier-naming)

namespace kiln {
namespace {

constexpr kiln_status status_of(ErrorKind kind) {
  return static_cast<kiln_status>(kind) + 1;
}

static_assert(status_of(ErrorKind::argument) == KILN_ERROR_ARGUMENT &&
              status_of(ErrorKind::internal) == KILN_ERROR_INTERNAL);
static_assert(KILN_F16 == static_cast<int>(f16) && KILN_I4 + 1 == kDTypeCount);
static_assert(KILN_MAX_RANK == kMaxRank);

thread_local std::string last_message;
thread_local const char* last_error = "";

kiln_status report(ErrorKind kind, const char* message) noexcept {
  try {
    last_error = last_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "the host has no memory left for the error's message";
  }
  return status_of(kind);
}

template <class Action>
kiln_status guarded(const Action& action) noexcept {
  try {
    action();
    return KILN_OK;
  } catch (const Error& error) {
    return report(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::out_of_memory, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(ErrorKind::internal, error.what());
  } catch (...) {
    return report(ErrorKind::internal, "an unknown exception was thrown");
  }
}

template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) {
    fail(ErrorKind::argument, "{} is NULL", what);
  }
  return pointer;
}

template <class T>
std::span<T> array_of(T* elements, std::size_t count, const char* what) {
  return {count == 0 ? elements : required(elements, what), count};
}

template <class Handle, class Make>
kiln_status create(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *required(handle, "the place for the new handle") = nullptr;
    *handle = std::make_unique<Handle>(Handle{make()}).release();
  });
}

Device open_device(const char* name) {
  return name == nullptr ? Device::best() : Device(name);
}

std::string_view or_empty(const char* text) {
  return text == nullptr ? "" : text;
}

JitOptions options_of(std::uint32_t flags) {
  if ((flags & ~std::uint32_t{KILN_FAST_MATH | KILN_NO_FUSION}) != 0) {
    fail(ErrorKind::argument, "the flags {:#x} include one that this release does not know", flags);
  }
  return {.fast_math = (flags & KILN_FAST_MATH) != 0, .fuse = (flags & KILN_NO_FUSION) == 0};
}

Argument argument_of(const kiln_argument& argument) {
  switch (argument.kind) {
    case KILN_ARGUMENT_TENSOR:
      return required(argument.tensor, "an argument's tensor")->value;
    case KILN_ARGUMENT_REAL:
      return argument.real;
    case KILN_ARGUMENT_INTEGER:
      return argument.integer;
    default:
      fail(ErrorKind::argument, "{} is not a kind of argument", argument.kind);
  }
}

// A call's lists as C++ takes them, on the stack unless they are long.
class CallLists {
 public:
  CallLists(const kiln_argument* arguments, std::size_t argument_count,
            kiln_tensor* const* results = nullptr, std::size_t result_count = 0) {
    arguments_.reserve(argument_count);
    for (const kiln_argument& argument : array_of(arguments, argument_count, "arguments")) {
      arguments_.push_back(argument_of(argument));
    }
    results_.reserve(result_count);
    for (const kiln_tensor* result : array_of(results, result_count, "results")) {
      results_.push_back(required(result, "a result")->value);
    }
  }

  ListView<Argument> arguments() const { return arguments_; }
  ListView<Tensor> results() const { return results_; }

 private:
  std::array<std::byte, 4096> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  std::pmr::vector<Argument> arguments_{&memory_};
  std::pmr::vector<Tensor> results_{&memory_};
};

}  // namespace
}  // namespace kiln

using namespace kiln;

const char* kiln_last_error() {
  return last_error;
}

kiln_status kiln_stream_create(const char* device, kiln_stream** stream) {
  return create(stream, [&] { return Stream(open_device(device)); });
}

kiln_status kiln_stream_borrow(const char* device, void* handle, kiln_stream** stream) {
  return create(stream, [&] { return Stream::borrow(handle, open_device(device)); });
}

kiln_status kiln_stream_synchronize(kiln_stream* stream) {
  return guarded([&] { required(stream, "stream")->value.synchronize(); });
}

void kiln_stream_destroy(kiln_stream* stream) {
  delete stream;
}

kiln_status kiln_tensor_borrow(const char* device, void* data, kiln_dtype dtype, size_t rank,
                               const int64_t* shape, const int64_t* strides, kiln_tensor** tensor) {
  return create(tensor, [&] {
    if (dtype < 0 || dtype >= kDTypeCount) {
      fail(ErrorKind::dtype, "{} is not the number of a dtype", dtype);
    }
    if (rank > kMaxRank) {
      fail(ErrorKind::shape, "the rank is {}, and the most is {}", rank, kMaxRank);
    }
    const Shape sizes(array_of(shape, rank, "shape").data(), shape + rank);
    const auto type = static_cast<DType>(dtype);
    return strides == nullptr ? Tensor::borrow(data, sizes, type, open_device(device))
                              : Tensor::borrow(data, sizes, Shape(strides, strides + rank), type,
                                               open_device(device));
  });
}

void kiln_tensor_destroy(kiln_tensor* tensor) {
  delete tensor;
}

kiln_status kiln_function_parse(const char* text, const char* name, uint32_t flags,
                                kiln_function** function) {
  return create(function, [&] {
    return Function::parse(required(text, "text"), or_empty(name), options_of(flags));
  });
}

kiln_status kiln_function_load(const char* path, const char* name, uint32_t flags,
                               kiln_function** function) {
  return create(function, [&] {
    return Function::load(required(path, "path"), or_empty(name), options_of(flags));
  });
}

void kiln_function_destroy(kiln_function* function) {
  delete function;
}

kiln_status kiln_function_result_types(const kiln_function* function,
                                       const kiln_argument* arguments, size_t argument_count,
                                       kiln_type* types, size_t capacity, size_t* result_count) {
  return guarded([&] {
    const std::span<kiln_type> room = array_of(types, capacity, "types");
    const CallLists call(arguments, argument_count);
    const std::vector<TensorType> found =
        required(function, "function")->value.result_types(call.arguments());
    *required(result_count, "result_count") = found.size();
    for (std::size_t i = 0; i < std::min(found.size(), room.size()); ++i) {
      const Shape& shape = found[i].shape;
      ensure(shape.size() <= KILN_MAX_RANK, "a result has too many axes");
      room[i] = {.dtype = static_cast<kiln_dtype>(found[i].dtype),
                 .rank = static_cast<int32_t>(shape.size())};
      std::ranges::copy(shape, room[i].shape);
    }
  });
}

kiln_status kiln_function_run(const kiln_function* function, kiln_stream* stream,
                              const kiln_argument* arguments, size_t argument_count,
                              kiln_tensor* const* results, size_t result_count) {
  return guarded([&] {
    const CallLists call(arguments, argument_count, results, result_count);
    required(function, "function")
        ->value.run(required(stream, "stream")->value, call.arguments(), call.results());
  });
}

kiln_status kiln_function_prepare(const kiln_function* function, const kiln_argument* arguments,
                                  size_t argument_count) {
  return guarded([&] {
    const CallLists call(arguments, argument_count);
    required(function, "function")->value.prepare(call.arguments());
  });
}

kiln_status kiln_function_tune(const kiln_function* function, const kiln_argument* arguments,
                               size_t argument_count, int32_t candidates, kiln_progress progress,
                               void* context) {
  return guarded([&] {
    TuneOptions options;
    if (candidates != 0) {
      options.candidates = candidates;
    }
    if (progress != nullptr) {
      options.progress = [&](const std::string& line) { progress(line.c_str(), context); };
    }
    const CallLists call(arguments, argument_count);
    tune(required(function, "function")->value, call.arguments(), options);
  });
}

kiln_status kiln_function_explain(const kiln_function* function, const kiln_argument* arguments,
                                  size_t argument_count, const char** text) {
  return guarded([&] {
    thread_local std::string explanation;
    const CallLists call(arguments, argument_count);
    explanation = required(function, "function")->value.explain(call.arguments());
    *required(text, "text") = explanation.c_str();
  });
}

kiln_status kiln_get_statistics(kiln_statistics* statistics, size_t size) {
  return guarded([&] {
    const Statistics now = kiln::statistics();
    const kiln_statistics all = {now.launches, now.compiled, now.cache_hits, now.variants,
                                 now.compiler_seconds};
    std::memset(required(statistics, "statistics"), 0, size);
    std::memcpy(statistics, &all, std::min(size, sizeof all));
  });
}
