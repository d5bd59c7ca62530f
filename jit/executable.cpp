#include "jit/executable.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "jit/profile/watch.hpp"
#include "jit/statistics.hpp"

namespace kiln::detail {
namespace {

using Source = plan::Parameter::Source;

constexpr std::size_t kBlockBytesOnStack = 8192;

std::int64_t bits_of(const void* address) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address));
}

void write_parameter(std::span<std::byte> block, const plan::Parameter& parameter,
                     std::int64_t value) {
  static_assert(std::endian::native == std::endian::little, "a value's low bytes must come first");
  if (parameter.bytes == sizeof value) {  // The common case, as one store.
    std::memcpy(&block[parameter.offset], &value, sizeof value);
  } else {
    std::memcpy(&block[parameter.offset], &value, parameter.bytes);
  }
}

std::uint32_t launch_extent(std::int64_t count) {
  ensure(count > 0 && count <= std::numeric_limits<std::uint32_t>::max(),
         "a launch has too many or too few blocks or threads");
  return static_cast<std::uint32_t>(count);
}

runtime::TensorMapShape shape_of(const plan::TensorMap& map, std::int64_t base,
                                 std::span<const std::int64_t> symbols) {
  const auto value_of = [&](const Formula& formula) { return formula.evaluate(symbols); };
  runtime::TensorMapShape shape = {
      .address = std::bit_cast<void*>(checked_add(base, value_of(map.start))),
      .element_bytes = map.element_bytes};
  std::ranges::transform(map.sizes, shape.sizes.begin(), value_of);
  std::ranges::transform(map.strides, shape.strides.begin(), value_of);
  for (std::size_t axis = 0; axis < map.box.size(); ++axis) {
    shape.steps.at(axis) = static_cast<std::uint32_t>(map.gaps.at(axis)) + 1;
    shape.box.at(axis) = static_cast<std::uint32_t>(map.box.at(axis)) * shape.steps.at(axis);
  }
  return shape;
}

std::int64_t converted(const plan::Argument& argument, std::int64_t bits, DType dtype) {
  const Scalar given = {argument.dtype, static_cast<std::uint64_t>(bits)};
  const std::optional<Scalar> number = convert_number(given, dtype);
  if (!number) {
    fail(ErrorKind::dtype, "'{}' is {}, which does not fit the {} that a custom kernel takes",
         argument.name, given.to_double(), dtype_name(dtype));
  }
  return static_cast<std::int64_t>(number->bits);
}

void evaluate_custom_shape(const plan::Launch& launch, const runtime::KernelLimits& limits,
                           std::span<const std::int64_t> symbols, runtime::LaunchShape& shape) {
  const auto extent = [&](const Formula& size) { return launch_extent(size.evaluate(symbols)); };
  std::ranges::transform(launch.custom->blocks, shape.blocks.begin(), extent);
  std::ranges::transform(launch.custom->threads, shape.threads.begin(), extent);
  const std::int64_t shared_bytes = launch.custom->shared_bytes.evaluate(symbols);
  const std::int64_t threads =
      checked_multiply(checked_multiply(shape.threads[0], shape.threads[1]), shape.threads[2]);
  if (threads > limits.max_threads || shared_bytes < 0 ||
      shared_bytes > limits.max_dynamic_shared_bytes) {
    fail(ErrorKind::argument,
         "{}: a block has {} threads and {} bytes of dynamic shared memory, and the kernel allows "
         "{} and {} on this device",
         launch.work.computes, threads, shared_bytes, limits.max_threads,
         limits.max_dynamic_shared_bytes);
  }
  shape.dynamic_shared_bytes = static_cast<std::uint32_t>(shared_bytes);
}

// The stream's memory for temporaries, held while a plan's launches are made.
class Workspace {
 public:
  Workspace(runtime::Stream& stream, std::int64_t bytes) {
    if (bytes > 0) {
      address_ = stream.lock_workspace(static_cast<std::size_t>(bytes));
      locked_ = &stream;
    }
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  ~Workspace() {
    if (locked_ != nullptr) {
      locked_->unlock_workspace();
    }
  }

  void* address() const { return address_; }

 private:
  runtime::Stream* locked_ = nullptr;
  void* address_ = nullptr;
};

}  // namespace

Executable::Value::Value(const Formula& formula) {
  if (std::ranges::count(formula.steps, Formula::Op::symbol, &Formula::Step::op) > 0) {
    formula_ = &formula;
  } else {
    constant_ = formula.evaluate({});
  }
}

Executable::Executable(plan::Plan plan, Kernels kernels, runtime::Device& device, std::string name)
    : plan_(std::move(plan)),
      kernels_(std::move(kernels)),
      device_(device),
      name_(std::move(name)),
      workspace_bytes_(plan_.workspace_bytes) {
  ensure(plan_.version == plan::kVersion, "a plan is of another version");
  for (const plan::Argument& argument : plan_.arguments) {
    argument_sizes_.emplace_back(argument.shape.begin(), argument.shape.end());
  }
  for (const plan::Result& result : plan_.results) {
    result_sizes_.emplace_back(result.shape.begin(), result.shape.end());
  }
  for (const plan::Symbol& symbol : plan_.symbols) {
    ensure(symbol.axis >= 0 && symbol.axis < std::ssize(argument_sizes_.at(symbol.argument)),
           "a symbol is read from an axis that does not exist");
  }
  for (const plan::Launch& launch : plan_.launches) {
    launches_.push_back(make_ready(launch));
  }
}

Executable::ReadyLaunch Executable::make_ready(const plan::Launch& launch) const {
  ReadyLaunch ready = {
      .kernel = kernels_.at(launch.kernel).get(),
      .blocks = Value(launch.blocks),
      .threads = Value(launch.threads),
      .cluster = launch_extent(launch.cluster),
      .dynamic_shared_bytes = static_cast<std::uint32_t>(launch.dynamic_shared_bytes),
      .starts_early = launch.starts_early,
      .custom = launch.custom ? &launch : nullptr,
      .limits = launch.custom ? kernels_.at(launch.kernel)->limits(0) : runtime::KernelLimits(),
      .block = std::vector<std::byte>(launch.argument_bytes)};
  for (const plan::Parameter& parameter : launch.parameters) {
    ensure(parameter.bytes > 0 && parameter.bytes <= 8 && parameter.offset >= 0 &&
               parameter.offset + parameter.bytes <= launch.argument_bytes,
           "a parameter lies outside its argument block");
    const Value formula(parameter.formula);
    if (parameter.source == Source::formula && formula.is_constant()) {
      write_parameter(ready.block, parameter, formula({}));
    } else {
      ready.patches.push_back({&parameter, formula});
    }
  }
  for (const plan::TensorMap& map : launch.tensor_maps) {
    ensure(
        map.base.offset >= 0 && map.base.offset + plan::TensorMap::kBytes <= launch.argument_bytes,
        "a tensor map lies outside its argument block");
    ready.maps.push_back({&map, {&map.base, Value(map.base.formula)}});
    ready.parameter_offsets.push_back(map.base.offset);
  }
  if (!ready.maps.empty()) {
    std::ranges::transform(launch.parameters, std::back_inserter(ready.parameter_offsets),
                           &plan::Parameter::offset);
    std::ranges::sort(ready.parameter_offsets);
  }
  return ready;
}

bool Executable::has_sizes(const Shape& shape, const Sizes& sizes, const Binding& binding) {
  return std::ranges::equal(shape, sizes, [&](std::int64_t size, const Value& expected) {
    return size == expected(binding.symbols_);
  });
}

// Checks all but the sizes, which may depend on symbols that other arguments bind.
bool Executable::bind_argument(const Arguments& arguments, std::size_t index,
                               std::int64_t& value) const {
  const plan::Argument& expected = plan_.arguments[index];
  const runtime::TensorData* tensor = arguments.tensor(index);
  if ((tensor == nullptr) != expected.by_value) {
    return false;
  }
  if (tensor == nullptr) {
    const std::optional<Scalar> number =
        convert_number(JitAccess::number(arguments[index]), expected.dtype);
    value = number ? static_cast<std::int64_t>(number->bits) : 0;
    return number.has_value();
  }
  value = bits_of(tensor->address);
  return tensor->device == &device_ && tensor->dtype == expected.dtype &&
         tensor->shape.size() == expected.shape.size() && tensor->layout == expected.layout;
}

bool Executable::bind(const Arguments& arguments, Binding& binding) const {
  const std::size_t count = plan_.arguments.size();
  if (arguments.size() != count) {
    return false;
  }
  const std::span<std::int64_t> memory = binding.memory_.take(count + plan_.symbols.size());
  binding.values_ = memory.first(count);
  binding.symbols_ = memory.subspan(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (!bind_argument(arguments, i, binding.values_[i])) {
      return false;
    }
  }
  for (std::size_t i = 0; i < plan_.symbols.size(); ++i) {
    const plan::Symbol& symbol = plan_.symbols[i];
    const runtime::TensorData& tensor = *arguments.tensor(symbol.argument);
    binding.symbols_[i] = (symbol.is_stride ? tensor.strides : tensor.shape)[symbol.axis];
  }
  for (std::size_t i = 0; i < count; ++i) {
    const runtime::TensorData* tensor = arguments.tensor(i);
    if (tensor != nullptr && !has_sizes(tensor->shape, argument_sizes_[i], binding)) {
      return false;
    }
  }
  return std::ranges::all_of(plan_.guards, [&](const plan::Guard& guard) {
    const std::int64_t value = guard.value.evaluate(binding.symbols_);
    return guard.min <= value && value <= guard.max;
  });
}

std::vector<TensorType> Executable::result_types(const Binding& binding) const {
  std::vector<TensorType> types(plan_.results.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    types[i].dtype = plan_.results[i].dtype;
    for (const Value& size : result_sizes_[i]) {
      types[i].shape.push_back(size(binding.symbols_));
    }
  }
  return types;
}

bool Executable::writes(const Arguments& arguments, std::span<const Tensor> results,
                        const Binding& binding) const {
  if (results.size() != plan_.results.size()) {
    return false;
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const runtime::TensorData& result = runtime::Access::of(results[i]);
    const plan::Result& expected = plan_.results[i];
    if (result.device != &device_ || result.dtype != expected.dtype || !result.layout.dense ||
        result.layout.aligned != expected.aligned ||
        !has_sizes(result.shape, result_sizes_[i], binding) ||
        find_alias(arguments, results, i) != expected.in_place) {
      return false;
    }
  }
  return true;
}

void Executable::launch(runtime::Stream& stream, std::span<const Tensor> results,
                        const Binding& binding) const {
  const Workspace workspace(stream, workspace_bytes_(binding.symbols_));
  // A profiler times each kernel.
  const bool may_batch = launches_.size() > 1 && !profiling::is_watched();
  const runtime::Batching batching =
      may_batch ? stream.batching(launches_.size()) : runtime::Batching::none;
  if (batching == runtime::Batching::none) {
    make_launches(stream, results, binding, workspace.address(), nullptr);
    return;
  }
  // Every number that a parameter or a shape can depend on.
  Scratch<std::int64_t, Binding::kOnStack> memory;
  const std::span<std::int64_t> key =
      memory.take(2 + binding.values_.size() + binding.symbols_.size() + results.size());
  key[0] = bits_of(workspace.address());
  key[1] = bits_of(stream.fault_record());
  auto next = std::ranges::copy(binding.values_, key.begin() + 2).out;
  next = std::ranges::copy(binding.symbols_, next).out;
  std::ranges::transform(results, next,
                         [](const Tensor& result) { return bits_of(result.data()); });
  count_launch(replayer_.launch(stream, batching, key, [&](runtime::Recording& recording) {
    make_launches(stream, results, binding, workspace.address(), &recording);
  }));
}

void Executable::make_launches(runtime::Stream& stream, std::span<const Tensor> results,
                               const Binding& binding, void* workspace,
                               runtime::Recording* recording) const {
  const std::span<const std::int64_t> symbols = binding.symbols_;
  const auto value_of = [&](const Patch& patch) {
    switch (patch.parameter->source) {
      case Source::argument:
        return binding.values_[patch.parameter->number];
      case Source::result:
        return bits_of(runtime::Access::of(results[patch.parameter->number]).address);
      case Source::temporary:
        return checked_add(bits_of(workspace), patch.formula(symbols));
      case Source::formula:
        return patch.formula(symbols);
      case Source::fault_record:
        return bits_of(stream.fault_record());
      case Source::converted:
        return converted(plan_.arguments[patch.parameter->number],
                         binding.values_[patch.parameter->number], patch.parameter->dtype);
    }
    internal_error("a parameter has an unknown source");
  };
  std::optional<profiling::WatchedCall> watched;
  if (profiling::is_watched() && recording == nullptr) [[unlikely]] {
    watched.emplace(name_);
  }
  Scratch<std::byte, kBlockBytesOnStack> memory;
  for (const ReadyLaunch& launch : launches_) {
    const std::int64_t blocks = launch.blocks(symbols);
    if (blocks == 0) {
      continue;
    }
    const std::span<std::byte> block = memory.take(launch.block.size());
    std::ranges::copy(launch.block, block.begin());
    for (const Patch& patch : launch.patches) {
      write_parameter(block, *patch.parameter, value_of(patch));
    }
    for (const auto& [map, base] : launch.maps) {
      device_.encode(shape_of(*map, value_of(base), symbols), block.subspan(map->base.offset));
    }
    runtime::LaunchShape shape = {.cluster = launch.cluster,
                                  .dynamic_shared_bytes = launch.dynamic_shared_bytes,
                                  .starts_early = launch.starts_early,
                                  .parameter_offsets = launch.parameter_offsets};
    if (launch.custom == nullptr) {
      shape.blocks[0] = launch_extent(blocks);
      shape.threads[0] = launch_extent(launch.threads(symbols));
    } else {
      evaluate_custom_shape(*launch.custom, launch.limits, symbols, shape);
    }
    if (recording != nullptr) {
      recording->add(*launch.kernel, shape, block);
      continue;
    }
    if (watched) [[unlikely]] {
      const plan::Work& work = plan_.launches[&launch - launches_.data()].work;
      watched->launch({stream, *launch.kernel, shape, block}, plan_, work, symbols);
    } else {
      stream.launch(*launch.kernel, shape, block);
    }
    count_launch();
  }
}

}  // namespace kiln::detail
