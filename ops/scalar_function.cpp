#include <algorithm>
#include <cctype>

#include "ir/custom.hpp"
#include "ir/fusion/fusion.hpp"
#include "kiln/custom_op.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {
namespace {

bool is_function_name(std::string_view name) {
  const auto may_be_in_it = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, may_be_in_it);
}

DType as_function_sees(DType dtype) {
  if (dtype == i4) {
    ops::reject(ErrorKind::dtype, "i4 is only for storage");
  }
  return is_small_float(dtype) ? f32 : dtype;
}

}  // namespace

ScalarFunction::ScalarFunction(std::string_view source, std::string_view name,
                               const ScalarOptions& options)
    : source_(std::make_shared<ir::ScalarSource>(
          ir::ScalarSource{std::string(name), std::string(source), options.file_name})),
      parameters_(options.parameters),
      result_(options.result) {
  if (!is_function_name(name)) {
    fail(ErrorKind::argument, "a scalar function's name must be an identifier, and '{}' is not",
         name);
  }
  if (source.find('\0') != std::string_view::npos) {
    fail(ErrorKind::argument, "{}: the source holds a zero byte", options.file_name);
  }
}

Expr ScalarFunction::call(const std::vector<Operand>& operands) const {
  if (operands.empty() || std::ssize(operands) > ir::kMaxOperands) {
    fail(ErrorKind::argument, "{} takes 1 to {} operands, but was given {}", source_->name,
         ir::kMaxOperands, operands.size());
  }
  const std::vector<Expr> given(operands.begin(), operands.end());
  const ops::Call in_progress(source_->name, ops::Access::location(operands.front()), given);
  if (!parameters_.empty() && parameters_.size() != given.size()) {
    ops::reject(ErrorKind::argument, "it has {} parameters", parameters_.size());
  }
  const std::vector<DType> parameters =
      parameters_.empty() ? std::vector(given.size(), ops::common_dtype(given)) : parameters_;
  DType result = result_.value_or(parameters.front());
  ir::Indices shape;
  for (std::size_t number = 0; number < given.size(); ++number) {
    shape = ops::broadcast_shapes(shape, ops::shape_of(given[number]));
    result = result_ ? result : ops::promote(result, parameters[number]);
  }
  std::vector<Expr> arguments;
  for (std::size_t number = 0; number < given.size(); ++number) {
    const DType dtype = parameters[number];
    const Expr seen = ops::cast(ops::cast(given[number], dtype), as_function_sees(dtype));
    arguments.push_back(seen.rank() == 0 ? seen : ops::stretched(seen, shape));
  }
  return ops::cast(ops::make(ir::ScalarCall{source_}, as_function_sees(result), shape, arguments),
                   result);
}

}  // namespace kiln
