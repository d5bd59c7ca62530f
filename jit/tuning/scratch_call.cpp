#include "jit/tuning/scratch_call.hpp"

#include <algorithm>
#include <bit>
#include <random>
#include <ranges>
#include <set>

#include "base/arithmetic.hpp"
#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"

namespace kiln::detail {
namespace {

constexpr std::int64_t kSlotAlignment = 256;

// A prime, so that no two rows of a matrix are likely to start at the same place in a pattern.
constexpr std::int64_t kPatternLength = 65521;

// Huge in every dtype, and not NaN, which may be the right answer.
constexpr std::byte kPoisonByte{0x7b};

// A tensor keeps its place within a slot, and so its alignment.
std::int64_t slot_offset(const runtime::TensorData& tensor) {
  return static_cast<std::int64_t>(tensor.touched.begin % kSlotAlignment);
}

std::int64_t touched_bytes(const runtime::TensorData& tensor) {
  return static_cast<std::int64_t>(tensor.touched.end - tensor.touched.begin);
}

std::int64_t slot_bytes(const runtime::TensorData& tensor) {
  return round_up(slot_offset(tensor) + touched_bytes(tensor), kSlotAlignment);
}

std::int64_t dense_bytes(const TensorType& type) {
  return storage_bytes(type.dtype, element_count(type.shape));
}

std::int64_t scratch_bytes(const VariantRequest& request, const Arguments& arguments,
                           std::span<const TensorType> result_types) {
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    bytes += arguments.tensor(i) != nullptr ? slot_bytes(*arguments.tensor(i)) : 0;
  }
  for (std::size_t i = 0; i < result_types.size(); ++i) {
    if (!request.call.results[i].in_place) {
      bytes += round_up(dense_bytes(result_types[i]), kSlotAlignment);
    }
  }
  return bytes;
}

// The nodes that indices are made from, other than by way of a product. Random values there would
// be out of range.
std::set<const ir::Node*> sources_of_indices(const ir::Graph& graph) {
  std::set<const ir::Node*> sources;
  const std::vector<ir::NodePtr> order = ir::topological_order(graph.outputs);
  for (const ir::NodePtr& node : std::views::reverse(order)) {
    const bool passes_on = sources.contains(node.get()) && !node->is<ir::MatMul>();
    for (std::size_t i = 0; i < node->operands.size(); ++i) {
      const bool is_index = node->is<ir::UpdateSlice>()
                                ? i >= 2
                                : i == 1 && (node->is<ir::Gather>() || node->is<ir::ScatterAdd>());
      if (passes_on || is_index) {
        sources.insert(node->operands[i].get());
      }
    }
  }
  return sources;
}

// Floats have so few bits that the sums of their products are exact in any order. So two right
// schedules agree even after a comparison or a rounding to integers.
Scalar draw_element(DType dtype, std::mt19937_64& engine) {
  const auto between = [&](std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution<std::int64_t>(least, most)(engine);
  };
  if (!is_float(dtype)) {
    return Scalar::from_integer(dtype, dtype == boolean ? between(0, 1) : between(-128, 127));
  }
  const bool is_fp8 = dtype_bytes(dtype) == 1;
  return Scalar::from_double(dtype, is_fp8 ? static_cast<double>(between(-4, 4)) / 32
                                           : static_cast<double>(between(-63, 63)) / 512);
}

std::vector<std::byte> random_pattern(DType dtype, std::int64_t bytes, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::vector<std::byte> pattern(std::min(bytes, kPatternLength * dtype_bytes(dtype)));
  for (std::int64_t i = 0; i < std::ssize(pattern) * 8 / dtype_bits(dtype); ++i) {
    store_element(draw_element(dtype, engine), pattern.data(), i);
  }
  return pattern;
}

// Uploads the pattern once, and doubles it on the device.
void fill_repeating(runtime::Stream& stream, std::byte* memory, std::int64_t bytes,
                    std::span<const std::byte> pattern) {
  if (bytes == 0) {
    return;
  }
  stream.copy_to_device(memory, pattern.data(), pattern.size());
  for (std::int64_t done = std::ssize(pattern); done < bytes; done *= 2) {
    stream.copy_on_device(memory + done, memory, std::min(done, bytes - done));
  }
}

void fill_with_poison(runtime::Stream& stream, std::byte* memory, std::int64_t bytes) {
  constexpr std::int64_t kUploadedBytes = 1 << 16;
  fill_repeating(stream, memory, bytes, std::vector(std::min(bytes, kUploadedBytes), kPoisonByte));
}

Tensor moved_to(void* address, const Tensor& tensor) {
  return Tensor::borrow(address, tensor.shape(), tensor.strides(), tensor.dtype(), tensor.device());
}

}  // namespace

ScratchCall::ScratchCall(const VariantRequest& request, const Arguments& arguments,
                         std::span<const TensorType> result_types, Stream stream)
    : stream_(std::move(stream)),
      memory_(
          Tensor::empty({scratch_bytes(request, arguments, result_types)}, u8, stream_.device())) {
  runtime::Stream& queue = *runtime::Access::of(stream_);
  fill_with_poison(queue, base(), bytes());
  const std::set<const ir::Node*> index_sources = sources_of_indices(request.graph);
  std::byte* slot = base();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const runtime::TensorData* tensor = arguments.tensor(i);
    if (tensor == nullptr) {
      arguments_.push_back(arguments[i]);
      continue;
    }
    const auto* given = std::bit_cast<const std::byte*>(tensor->touched.begin);
    std::byte* first = slot + slot_offset(*tensor);
    const std::int64_t size = touched_bytes(*tensor);
    const bool is_copied =
        tensor->shape.empty() || index_sources.contains(request.graph.inputs[i].get());
    if (is_copied && size > 0) {
      queue.copy_on_device(first, given, size);
    } else {
      fill_repeating(queue, first, size, random_pattern(tensor->dtype, size, i));
    }
    const std::ptrdiff_t origin = static_cast<const std::byte*>(tensor->address) - given;
    arguments_.emplace_back(moved_to(first + origin, *JitAccess::tensor(arguments[i])));
    slot += slot_bytes(*tensor);
  }
  for (std::size_t i = 0; i < result_types.size(); ++i) {
    const TensorType& type = result_types[i];
    if (const std::optional<int> argument = request.call.results[i].in_place) {
      results_.push_back(*JitAccess::tensor(arguments_[*argument]));
    } else {
      results_.push_back(Tensor::borrow(slot, type.shape, type.dtype, stream_.device()));
      slot += round_up(dense_bytes(type), kSlotAlignment);
    }
  }
}

ScratchCall ScratchCall::clone() const {
  ScratchCall other = *this;
  other.memory_ = Tensor::empty(memory_.shape(), u8, memory_.device());
  const auto in_other = [&](const Tensor& tensor) {
    return moved_to(other.base() + (static_cast<std::byte*>(tensor.data()) - base()), tensor);
  };
  for (Argument& argument : other.arguments_) {
    if (const Tensor* tensor = JitAccess::tensor(argument)) {
      argument = in_other(*tensor);
    }
  }
  std::ranges::transform(results_, other.results_.begin(), in_other);
  other.restore(*this);
  return other;
}

void ScratchCall::restore(const ScratchCall& original) const {
  if (bytes() > 0) {
    runtime::Access::of(stream_)->copy_on_device(base(), original.base(), bytes());
  }
}

void ScratchCall::launch(const Executable& executable) const {
  const Arguments all = {.given = arguments_};
  Binding binding;
  ensure(executable.bind(all, binding) && executable.writes(all, results_, binding),
         "a candidate does not serve the call that it was made for");
  executable.launch(*runtime::Access::of(stream_), results_, binding);
}

void ScratchCall::launch_on_poison(const Executable& executable) const {
  std::vector<std::int64_t> symbols;
  for (const plan::Symbol& symbol : executable.plan().symbols) {
    const Tensor& tensor = *JitAccess::tensor(arguments_[symbol.argument]);
    symbols.push_back((symbol.is_stride ? tensor.strides() : tensor.shape())[symbol.axis]);
  }
  if (const std::int64_t size = executable.plan().workspace_bytes.evaluate(symbols); size > 0) {
    runtime::Stream& queue = *runtime::Access::of(stream_);
    auto* workspace = static_cast<std::byte*>(queue.lock_workspace(size));
    const auto unlock = [](runtime::Stream* locked) { locked->unlock_workspace(); };
    const std::unique_ptr<runtime::Stream, decltype(unlock)> lock(&queue);
    fill_with_poison(queue, workspace, size);
  }
  launch(executable);
}

}  // namespace kiln::detail
