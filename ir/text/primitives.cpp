#include "ir/text/primitives.hpp"

#include <array>
#include <string>

#include "base/error.hpp"
#include "ir/verify.hpp"

namespace kiln::ir::text {
namespace {

NodePtr operand_of(const Argument& argument) {
  const auto* array = argument.value().as<Array>();
  if (array == nullptr || array->number != nullptr) {
    argument.refuse("tensors");
  }
  return array->node;
}

const Type& result_type(const Arguments& arguments) {
  const Argument type = arguments["type"];
  if (!type.value().is<Type>()) {
    type.refuse("a type, such as f32[N, 4]");
  }
  return *type.value().as<Type>();
}

Scalar scalar_of(const Arguments& arguments) {
  const DType dtype = result_type(arguments).dtype;
  const Argument bits = arguments["bits"];
  // A literal of 2^63 or more is a u64 constant.
  const auto* large = bits.value().as<Array>();
  const auto* known =
      large != nullptr && large->node->dtype == u64 ? large->node->as<Constant>() : nullptr;
  const std::uint64_t value = known != nullptr ? known->value.bits : bits.integer();
  const int width = dtype == boolean ? 1 : dtype_bits(dtype);
  if (width < 64 && value >> width != 0) {
    bits.refuse(fmt::format("under 2 ** {}", width));
  }
  return {dtype, value};
}

ReduceOp reduce_op_of(const Argument& argument) {
  std::array<std::string_view, static_cast<int>(ReduceOp::argmin) + 1> names;
  for (std::size_t i = 0; i < names.size(); ++i) {
    names.at(i) = name_of(static_cast<ReduceOp>(i));
  }
  return static_cast<ReduceOp>(argument.choice(names));
}

Operation primitive(std::string_view name, std::string_view parameters,
                    std::function<Op(const Arguments&)> op_of) {
  return {name, parameters, [op_of = std::move(op_of)](const Arguments& arguments) -> Value {
            const Type& type = result_type(arguments);
            const Argument operands = arguments["operands"];
            const NodePtr node =
                make_node(op_of(arguments), type.dtype, type.shape,
                          operands.given() ? operands.each(operand_of) : std::vector<NodePtr>());
            verify(*node);
            return Array{node};
          }};
}

std::string_view spelling_of(ElementOp op) {
  static const auto spellings = [] {
    std::array<std::string, kElementOpCount> names;
    for (int i = 0; i < kElementOpCount; ++i) {
      names.at(i) = "prim_" + std::string(name_of(static_cast<ElementOp>(i)));
    }
    return names;
  }();
  return spellings.at(static_cast<std::size_t>(op));
}

}  // namespace

std::vector<Operation> primitive_operations() {
  using In = const Arguments&;
  constexpr std::string_view kPlain = "type operands...?";
  constexpr std::string_view kIndexed = "type operands... axis wrap_negative";
  std::vector<Operation> operations = {
      primitive("prim_constant", "type operands...? bits",
                [](In in) { return Constant{scalar_of(in)}; }),
      primitive("prim_dim", "type operands...? value",
                [](In in) { return DimValue{in["value"].index()}; }),
      primitive("prim_iota", kPlain, [](In) { return Iota{}; }),
      primitive("prim_reshape", kPlain, [](In) { return Reshape{}; }),
      primitive("prim_broadcast", kPlain, [](In) { return Broadcast{}; }),
      primitive("prim_update_slice", kPlain, [](In) { return UpdateSlice{}; }),
      primitive("prim_attention", kPlain, [](In) { return Attention{}; }),
      primitive("prim_transpose", "type operands... order",
                [](In in) { return Transpose{in["order"].each(&Argument::axis)}; }),
      primitive("prim_slice", "type operands... start step",
                [](In in) {
                  return Slice{in["start"].each(&Argument::index),
                               in["step"].each(&Argument::integer)};
                }),
      primitive("prim_window", "type operands... axis step dilation",
                [](In in) {
                  return Window{in["axis"].axis(), in["step"].integer(), in["dilation"].integer()};
                }),
      primitive("prim_concatenate", "type operands... axis",
                [](In in) { return Concat{in["axis"].axis()}; }),
      primitive(
          "prim_reduce", "type operands... op axes",
          [](In in) { return Reduce{reduce_op_of(in["op"]), in["axes"].each(&Argument::axis)}; }),
      primitive("prim_scan", "type operands... op axis",
                [](In in) { return Scan{reduce_op_of(in["op"]), in["axis"].axis()}; }),
      primitive("prim_gather", kIndexed,
                [](In in) { return Gather{in["axis"].axis(), in["wrap_negative"].flag()}; }),
      primitive("prim_scatter_add", kIndexed,
                [](In in) { return ScatterAdd{in["axis"].axis(), in["wrap_negative"].flag()}; }),
      primitive("prim_argsort", "type operands... axis descending",
                [](In in) { return ArgSort{in["axis"].axis(), in["descending"].flag()}; }),
      primitive("prim_matmul", "type operands... tf32",
                [](In in) { return MatMul{in["tf32"].flag()}; }),
  };
  for (int i = 0; i < kElementOpCount; ++i) {
    const auto op = static_cast<ElementOp>(i);
    operations.push_back(primitive(spelling_of(op), kPlain, [op](In) { return Elementwise{op}; }));
  }
  return operations;
}

}  // namespace kiln::ir::text
