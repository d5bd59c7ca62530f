#include "ops/text/bindings.hpp"
#include "ops/text/conversions.hpp"

namespace kiln::ops {
namespace {

using In = const ir::text::Arguments&;

MatmulOptions options_of(In in) {
  return {.out_dtype = in["out_dtype"].maybe(&Argument::dtype),
          .tf32 = in["tf32"].maybe(&Argument::flag).value_or(false)};
}

Value run_matmul(In in) {
  return to_value(matmul(operand_of(in["a"]), operand_of(in["b"]), options_of(in)));
}

Value run_linear(In in) {
  return to_value(linear(operand_of(in["x"]), operand_of(in["weight"]),
                         in["bias"].maybe(operand_of), options_of(in)));
}

Value run_dot(In in) {
  return to_value(dot(operand_of(in["a"]), operand_of(in["b"]), options_of(in)));
}

Value run_outer(In in) {
  return to_value(outer(operand_of(in["a"]), operand_of(in["b"])));
}

// NumPy's `optimize` is accepted, but the order of the products is always chosen.
Value run_einsum(In in) {
  const auto* subscripts = in["subscripts"].value().as<std::string_view>();
  if (subscripts == nullptr) {
    in["subscripts"].refuse("a string, such as 'ij,jk->ik'");
  }
  // Several operands arrive as a tuple, so a list is one of them.
  const Argument given = in["operands"];
  const ir::text::Sequence* items = given.value().as_collection();
  const bool is_one = items == nullptr || items->kind() == ir::text::Sequence::Kind::list;
  const std::vector<Expr> operands =
      is_one ? std::vector<Expr>{operand_of(given)} : arrays_of(given);
  return to_value(einsum(*subscripts, operands, options_of(in), std::source_location()));
}

Value run_quantize(In in) {
  return to_value(quantize(operand_of(in["x"]), operand_of(in["scale"]), in["dtype"].dtype(),
                           in["offset"].maybe(operand_of)));
}

Value run_dequantize(In in) {
  return to_value(dequantize(operand_of(in["q"]), operand_of(in["scale"]),
                             in["offset"].maybe(operand_of),
                             in["out_dtype"].maybe(&Argument::dtype)));
}

}  // namespace

Bindings product_bindings() {
  return {
      {"matmul", "a b out_dtype? tf32?", run_matmul},
      {"linear", "x|input weight bias? out_dtype? tf32?", run_linear},
      {"dot", "a b out_dtype? tf32?", run_dot},
      {"outer", "a b", run_outer},
      {"einsum", "subscripts operands... out_dtype? tf32? optimize?", run_einsum},
      {"quantize", "x scale dtype offset?", run_quantize},
      {"dequantize", "q scale offset? out_dtype?", run_dequantize},
  };
}

}  // namespace kiln::ops
