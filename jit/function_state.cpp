#include "jit/function_state.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "jit/bundle/bundled_program.hpp"
#include "jit/bundle/usage.hpp"
#include "jit/call_checks.hpp"
#include "jit/kernel_cache.hpp"
#include "jit/statistics.hpp"
#include "jit/tuning/tuner.hpp"
#include "jit/variants/sizes.hpp"
#include "kiln/options.hpp"

namespace kiln::detail {
namespace {

codegen::Call::Argument classify(const runtime::TensorData* tensor) {
  if (tensor == nullptr) {
    return {.by_value = true};
  }
  return {.shape = tensor->shape, .strides = tensor->strides, .layout = tensor->layout};
}

bool is_aligned(const Tensor& tensor) {
  return runtime::Access::of(tensor).layout.aligned;
}

bool same_placement(const plan::Result& planned, const codegen::Call::Result& wanted) {
  return planned.aligned == wanted.aligned && planned.in_place == wanted.in_place;
}

LoadedPlan obtain_plan(const Program& program, const VariantRequest& request) {
  if (program.bundled) {
    return program.bundled->require(request.call, request.device);
  }
  std::optional<LoadedPlan> installed =
      find_installed(request.graph, request.call, request.options, request.device);
  codegen::Program lowered = installed ? codegen::Program() : request.lower_tuned();
  // Only now, since a call that can't be lowered would fail the whole record's bundle.
  bundle::record_call(request.graph, request.call, request.device.target(), request.options);
  if (installed) {
    return *std::move(installed);
  }
  return {std::move(lowered.plan),
          load_kernels(request.device, lowered.kernels, request.options.fast_math)};
}

}  // namespace

Variant::Variant(std::shared_ptr<const Program> program, plan::Plan plan, Kernels kernels,
                 runtime::Device& device, bool exact_numbers)
    : program(std::move(program)),
      executable(std::move(plan), std::move(kernels), device, this->program->graph.name),
      exact_numbers(exact_numbers) {}

bool Variant::bind(std::span<const Argument> arguments, Binding& binding) const {
  if (!executable.bind(program->complete(arguments), binding)) {
    return false;
  }
  for (std::size_t i = 0; exact_numbers && i < arguments.size(); ++i) {
    const plan::Argument& expected = executable.plan().arguments[i];
    if (expected.by_value && JitAccess::number(arguments[i]).dtype != expected.dtype) {
      return false;
    }
  }
  return true;
}

bool Variant::serves(const runtime::Device& device, std::span<const Argument> arguments,
                     std::span<const Tensor> results, Binding& binding) const {
  return &executable.device() == &device && bind(arguments, binding) &&
         executable.writes(program->complete(arguments), results, binding);
}

FunctionState::FunctionState(std::unique_ptr<ProgramSource> source, const JitOptions& options)
    : source_(std::move(source)), options_(options), variants_(*kiln::options().max_variants) {}

std::vector<Tensor> FunctionState::call(const Stream* stream, std::span<const Argument> arguments) {
  const Activity activity;
  const Outlook outlook = look_ahead(stream, arguments);
  const Stream used = stream != nullptr ? *stream : outlook.device.default_stream();
  const Placements placements = declared_placements(outlook, arguments);
  std::vector<Tensor> results;
  results.reserve(placements.size());
  for (std::size_t i = 0; i < placements.size(); ++i) {
    const TensorType& type = outlook.types[i];
    const std::optional<int> in_place = placements[i].in_place;
    results.push_back(
        in_place ? *JitAccess::tensor(arguments[*in_place])
                 : runtime::allocate_tensor(type.shape, type.dtype, runtime::Access::of(used)));
  }
  run(used, arguments, results, outlook.variant.get());
  return results;
}

void FunctionState::run(const Stream& stream, std::span<const Argument> arguments,
                        std::span<const Tensor> results, const Variant* likely) {
  const Activity activity;
  runtime::Stream& queue = *runtime::Access::of(stream);
  const runtime::Device& device = queue.device();
  Binding binding;
  const auto serves = [&](const Variant& variant) {
    return variant.serves(device, arguments, results, binding);
  };
  if (likely != nullptr && serves(*likely)) {
    likely->executable.launch(queue, results, binding);
    return;
  }
  std::shared_ptr<const Variant> variant = variants_.find(serves);
  if (variant == nullptr) {
    const Outlook outlook = look_ahead(&stream, arguments);
    check_results(outlook.program->graph.name, outlook.types, results, outlook.device);
    Placements placements;
    for (std::size_t i = 0; i < results.size(); ++i) {
      placements.push_back(
          {.aligned = is_aligned(results[i]),
           .in_place = find_alias(outlook.program->complete(arguments), results, i)});
    }
    variant = variant_for(outlook, arguments, placements);
    ensure(serves(*variant), "a variant does not serve the call that it was made for");
  }
  variant->executable.launch(queue, results, binding);
}

std::shared_ptr<const Variant> FunctionState::prepare(std::span<const Argument> arguments) {
  const Activity activity;
  const Outlook outlook = look_ahead(nullptr, arguments);
  return variant_for(outlook, arguments, declared_placements(outlook, arguments));
}

std::vector<TensorType> FunctionState::result_types(std::span<const Argument> arguments) {
  const Activity activity;
  Binding binding;
  const auto variant = variants_.find([&](const Variant& v) { return v.bind(arguments, binding); });
  return variant != nullptr ? variant->executable.result_types(binding)
                            : infer_results(*source_->program_for(arguments), arguments);
}

std::string FunctionState::explain(std::span<const Argument> arguments) {
  const Activity activity;
  const Outlook outlook = look_ahead(nullptr, arguments);
  VariantRequest request = request_for(outlook, arguments, declared_placements(outlook, arguments));
  if (outlook.program->bundled) {
    return explain_plan(obtain_plan(*outlook.program, request).plan);
  }
  request.options.explain = true;
  return request.lower_tuned().explanation;
}

Tuning FunctionState::tune(std::span<const Argument> arguments, const TuneOptions& options) {
  const Activity activity;
  const Outlook outlook = look_ahead(nullptr, arguments);
  if (outlook.program->bundled) {
    fail(ErrorKind::argument, "{} is from a bundle; tune its program, and compile that again",
         outlook.program->graph.name);
  }
  Tuner tuner(request_for(outlook, arguments, declared_placements(outlook, arguments)), options);
  Tuning tuning = tuner.run(outlook.program->complete(arguments), outlook.types);
  if (!tuning.problems.empty()) {
    const std::scoped_lock lock(making_);
    variants_.clear();
  }
  return tuning;
}

FunctionState::Outlook FunctionState::look_ahead(const Stream* stream,
                                                 std::span<const Argument> arguments) {
  Binding binding;
  auto variant = variants_.find([&](const Variant& v) { return v.bind(arguments, binding); });
  auto program = variant != nullptr ? variant->program : source_->program_for(arguments);
  const Device device = choose_device(stream, *program, arguments);
  std::vector<TensorType> types = variant != nullptr ? variant->executable.result_types(binding)
                                                     : infer_results(*program, arguments);
  return {std::move(program), device, std::move(types), std::move(variant)};
}

Device FunctionState::choose_device(const Stream* stream, const Program& program,
                                    std::span<const Argument> arguments) const {
  const std::optional<Device> device = device_of(program, arguments);
  if (stream == nullptr) {
    return device ? *device : options_.device ? *options_.device : Device::best();
  }
  if (device && *device != stream->device()) {
    fail(ErrorKind::argument, "{}: the arguments are on {}, but the stream is on {}",
         program.graph.name, device->name(), stream->device().name());
  }
  return stream->device();
}

FunctionState::Placements FunctionState::declared_placements(
    const Outlook& outlook, std::span<const Argument> arguments) const {
  const ir::Graph& graph = outlook.program->graph;
  Placements placements(outlook.types.size());
  for (const auto [result, arg] : options_.in_place) {
    if (result < 0 || result >= std::ssize(placements) || arg < 0 || arg >= std::ssize(arguments)) {
      fail(ErrorKind::argument,
           "{}: in_place writes result {} over argument {}, but their counts are {} and {}",
           graph.name, result, arg, placements.size(), arguments.size());
    }
    const auto is_taken = [taker = arg](const auto& other) { return other.in_place == taker; };
    if (placements[result].in_place || std::ranges::any_of(placements, is_taken)) {
      fail(ErrorKind::argument, "{}: in_place names result {} or argument {} twice", graph.name,
           result, arg);
    }
    const Tensor* tensor = JitAccess::tensor(arguments[arg]);
    const TensorType& type = outlook.types[result];
    if (tensor == nullptr || !tensor->is_dense() || type_of(arguments[arg]) != type) {
      fail(ErrorKind::argument, "{}: to hold result {}, {} should be a dense {}, but is {}{}",
           graph.name, result, describe_parameter(graph.inputs, arg), describe(type),
           tensor != nullptr && !tensor->is_dense() ? "a strided " : "", describe(arguments[arg]));
    }
    placements[result] = {.aligned = is_aligned(*tensor), .in_place = arg};
  }
  return placements;
}

VariantRequest FunctionState::request_for(const Outlook& outlook,
                                          std::span<const Argument> arguments,
                                          const Placements& placements) const {
  const Arguments all = outlook.program->complete(arguments);
  codegen::Call call = {.results = placements};
  for (std::size_t i = 0; i < all.size(); ++i) {
    call.arguments.push_back(classify(all.tensor(i)));
  }
  return {.graph = outlook.program->graph,
          .call = std::move(call),
          .device = runtime::Access::of(outlook.device),
          .options = lower_options()};
}

codegen::LowerOptions FunctionState::lower_options() const {
  return {.fast_math = options_.fast_math, .fuse = options_.fuse, .checks = options_.checks};
}

FunctionState::Blueprint FunctionState::blueprint(std::span<const Argument> example,
                                                  const std::optional<Device>& device) {
  const std::optional<Stream> stream =
      device ? std::optional(device->default_stream()) : std::nullopt;
  const Outlook outlook = look_ahead(stream ? &*stream : nullptr, example);
  return {outlook.program, request_for(outlook, example, declared_placements(outlook, example))};
}

FunctionState::Blueprint FunctionState::dense_blueprint(const std::optional<Device>& device) const {
  const std::shared_ptr<const Program> program = source_->declared();
  if (program == nullptr) {
    fail(ErrorKind::argument, "to precompile a lambda, give an example of its arguments");
  }
  const Device chosen = device ? *device : choose_device(nullptr, *program, {});
  return {program,
          {.graph = program->graph,
           .call = dense_call(program->graph, options_.in_place),
           .device = runtime::Access::of(chosen),
           .options = lower_options()}};
}

std::shared_ptr<const Variant> FunctionState::variant_for(const Outlook& outlook,
                                                          std::span<const Argument> arguments,
                                                          const Placements& placements) {
  runtime::Device& device = runtime::Access::of(outlook.device);
  const std::scoped_lock lock(making_);
  Binding binding;
  std::shared_ptr<const Variant> variant = variants_.find([&](const Variant& v) {
    return &v.executable.device() == &device && v.bind(arguments, binding) &&
           std::ranges::equal(v.executable.plan().results, placements, same_placement);
  });
  if (variant != nullptr) {
    return variant;
  }
  return keep(outlook.program,
              obtain_plan(*outlook.program, request_for(outlook, arguments, placements)), device);
}

std::shared_ptr<const Variant> FunctionState::keep(std::shared_ptr<const Program> program,
                                                   LoadedPlan loaded, runtime::Device& device) {
  auto variant = std::make_shared<Variant>(std::move(program), std::move(loaded.plan),
                                           std::move(loaded.kernels), device,
                                           source_->specialises_on_numbers());
  variants_.add(variant);
  count_variant();
  return variant;
}

}  // namespace kiln::detail
