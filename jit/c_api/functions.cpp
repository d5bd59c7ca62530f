#include <algorithm>
#include <array>
#include <climits>
#include <memory_resource>

#include "jit/c_api/boundary.hpp"
#include "kiln/precompile.hpp"
#include "kiln/tune.hpp"

namespace kiln::c_api {
namespace {

JitOptions jit_options_from(const kiln_function_options* sized) {
  const std::uint64_t flags = read_sized(sized).flags;
  check_flags(flags, KILN_FAST_MATH | KILN_NO_FUSION | KILN_CHECKED | KILN_CHECKED_BOUNDS);
  return {.fast_math = (flags & KILN_FAST_MATH) != 0,
          .fuse = (flags & KILN_NO_FUSION) == 0,
          .checks = checks_from(flags)};
}

// A call's lists as C++ takes them, on the stack unless they are long.
class CallLists {
 public:
  CallLists(const kiln_argument* arguments, std::size_t argument_count,
            kiln_tensor* const* results = nullptr, std::size_t result_count = 0) {
    arguments_.reserve(argument_count);
    for (const kiln_argument& argument : array_of(arguments, argument_count, "arguments")) {
      arguments_.push_back(common_argument<Argument>(argument));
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
}  // namespace kiln::c_api

using namespace kiln;
using namespace kiln::c_api;

kiln_status kiln_function_parse(const char* text, const char* name,
                                const kiln_function_options* options, kiln_function** function) {
  return create(function, [&] {
    return Function::parse(required(text, "text"), or_empty(name), jit_options_from(options));
  });
}

kiln_status kiln_function_load(const char* path, const char* name,
                               const kiln_function_options* options, kiln_function** function) {
  return create(function, [&] {
    return Function::load(required(path, "path"), or_empty(name), jit_options_from(options));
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
      room[i] = c_type_of(found[i].dtype, found[i].shape);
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

kiln_status kiln_function_call(const kiln_function* function, kiln_stream* stream,
                               const kiln_argument* arguments, size_t argument_count,
                               kiln_tensor** results, size_t result_count) {
  return guarded([&] {
    const std::span<kiln_tensor*> places = array_of(results, result_count, "results");
    std::ranges::fill(places, nullptr);
    const Function& callee = required(function, "function")->value;
    const CallLists call(arguments, argument_count);
    if (const std::size_t count = callee.result_types(call.arguments()).size();
        count != places.size()) {
      fail(ErrorKind::argument, "the count of the function's results is {}, not {}", count,
           places.size());
    }
    std::vector<std::unique_ptr<kiln_tensor>> made;
    for (Tensor& result : callee.call(required(stream, "stream")->value, call.arguments())) {
      made.push_back(std::make_unique<kiln_tensor>(kiln_tensor{std::move(result)}));
    }
    std::ranges::transform(made, places.begin(), [](auto& handle) { return handle.release(); });
  });
}

kiln_status kiln_function_prepare(const kiln_function* function, const kiln_argument* arguments,
                                  size_t argument_count) {
  return guarded([&] {
    const CallLists call(arguments, argument_count);
    required(function, "function")->value.prepare(call.arguments());
  });
}

kiln_status kiln_function_precompile(const kiln_function* function, const kiln_argument* arguments,
                                     size_t argument_count, const kiln_size_range* ranges,
                                     size_t range_count) {
  return guarded([&] {
    PrecompileOptions options;
    for (const kiln_size_range& range : array_of(ranges, range_count, "ranges")) {
      options.dimensions[required(range.dimension, "a range's dimension")] = {range.min, range.max};
    }
    const CallLists call(arguments, argument_count);
    precompile(required(function, "function")->value, call.arguments(), options).wait();
  });
}

kiln_status kiln_function_tune(const kiln_function* function, const kiln_argument* arguments,
                               size_t argument_count, const kiln_tune_options* options) {
  return guarded([&] {
    const kiln_tune_options given = read_sized(options);
    TuneOptions converted;
    if (given.candidates != 0) {
      converted.candidates =
          static_cast<int>(std::clamp<std::int64_t>(given.candidates, INT_MIN, INT_MAX));
    }
    if (given.progress != nullptr) {
      converted.progress = [&](const std::string& line) {
        given.progress(line.c_str(), given.context);
      };
    }
    const CallLists call(arguments, argument_count);
    tune(required(function, "function")->value, call.arguments(), converted);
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
