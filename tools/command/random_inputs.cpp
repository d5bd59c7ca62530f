#include "tools/command/random_inputs.hpp"

#include <unistd.h>

#include <algorithm>
#include <random>
#include <ranges>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"

namespace kiln::command {
namespace {

constexpr std::int64_t kSmall = 100;

/// Linux would grant the memory and then kill the process for using it.
void check_room(const ir::Node& parameter, const Shape& shape, std::int64_t bytes) {
  constexpr int kCopies = 2;  // One to draw into, and the tensor's own.
  const std::int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  if (bytes > memory / kCopies) {
    fail(ErrorKind::out_of_memory, "can't draw '{}': {} takes {} bytes, and the host has {}",
         parameter_name(parameter), type_text(parameter.dtype, shape), bytes, memory);
  }
}

std::mt19937_64 engine_for(std::uint64_t seed, const std::string& name) {
  const std::string text = fmt::format("{} {}", seed, name);
  std::seed_seq sequence(text.begin(), text.end());
  return std::mt19937_64(sequence);
}

/// From 0 to below `end` if there is one, and otherwise small.
std::uniform_int_distribution<std::int64_t> integers(DType dtype, std::optional<std::int64_t> end) {
  // Casting a float saturates.
  const auto clamped = [dtype](std::int64_t value) {
    return Scalar::from_double(dtype, static_cast<double>(value)).to_integer();
  };
  const std::int64_t low = end || dtype == boolean ? 0 : clamped(-kSmall);
  const std::int64_t high = clamped(end ? std::max<std::int64_t>(*end - 1, 0) : kSmall);
  return std::uniform_int_distribution<std::int64_t>(low, high);
}

template <class Draw>
void fill(io::Array& array, Draw draw) {
  const std::int64_t count = element_count(array.shape);
  for (std::int64_t i = 0; i < count; ++i) {
    store_element(draw(), array.bytes.data(), i);
  }
}

}  // namespace

RandomInputs::RandomInputs(const ir::Graph& graph, const DimensionSizes& sizes, std::uint64_t seed)
    : sizes_(sizes), seed_(seed) {
  sizes_.require_all();
  const std::vector<ir::NodePtr> order = ir::topological_order(graph.outputs);
  for (const ir::NodePtr& node : std::views::reverse(order)) {
    limit_indices(*node);
  }
}

void RandomInputs::limit_indices(const ir::Node& node) {
  const std::vector<ir::NodePtr>& operands = node.operands;
  if (const auto found = ends_.find(&node); found != ends_.end()) {
    const std::int64_t end = found->second;
    for (const ir::NodePtr& operand : operands) {
      limit(*operand, end);
    }
  }
  if (const auto* gather = node.as<ir::Gather>()) {
    limit(*operands[1], sizes_.shape_of(*operands[0])[gather->axis]);
  } else if (const auto* scatter = node.as<ir::ScatterAdd>()) {
    limit(*operands[1], sizes_.shape_of(*operands[0])[scatter->axis]);
  } else if (node.is<ir::UpdateSlice>()) {
    const Shape data = sizes_.shape_of(*operands[0]);
    const Shape update = sizes_.shape_of(*operands[1]);
    for (std::size_t axis = 0; axis < data.size(); ++axis) {
      limit(*operands[2 + axis], data[axis] - update[axis] + 1);
    }
  }
}

void RandomInputs::limit(const ir::Node& index, std::int64_t end) {
  if (is_integer(index.dtype)) {
    std::int64_t& known = ends_.try_emplace(&index, end).first->second;
    known = std::min(known, end);
  }
}

io::Array RandomInputs::draw(const ir::Node& parameter) const {
  const DType dtype = parameter.dtype;
  io::Array array = {.dtype = dtype, .shape = sizes_.shape_of(parameter)};
  const std::int64_t bytes = storage_bytes(dtype, element_count(array.shape));
  check_room(parameter, array.shape, bytes);
  array.bytes.resize(bytes);

  std::mt19937_64 engine = engine_for(seed_, parameter_name(parameter));
  if (!is_float(dtype)) {
    const auto end = ends_.find(&parameter);
    auto uniform = integers(dtype, end == ends_.end() ? std::nullopt : std::optional(end->second));
    fill(array, [&] { return Scalar::from_integer(dtype, uniform(engine)); });
  } else if (array.shape.empty()) {
    std::uniform_real_distribution<double> uniform;
    fill(array, [&] { return Scalar::from_double(dtype, 1 - uniform(engine)); });
  } else {
    std::normal_distribution<double> normal;
    fill(array, [&] { return Scalar::from_double(dtype, normal(engine)); });
  }
  return array;
}

}  // namespace kiln::command
