#include "jit/arguments.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"

namespace kiln::detail {
namespace {

// A long double holds every 64-bit integer and every double.
long double exact_value(Scalar number) {
  if (is_float(number.dtype)) {
    return number.to_double();
  }
  if (is_unsigned_integer(number.dtype)) {
    return static_cast<long double>(number.bits);
  }
  return static_cast<long double>(number.to_integer());
}

bool is_same_array(const runtime::TensorData& result, const runtime::TensorData& argument) {
  return result.address == argument.address && result.dtype == argument.dtype &&
         result.shape == argument.shape && argument.layout.dense;
}

}  // namespace

TensorType type_of(const Argument& argument) {
  if (const Tensor* tensor = JitAccess::tensor(argument)) {
    return {tensor->dtype(), tensor->shape()};
  }
  return {JitAccess::number(argument).dtype, {}};
}

std::string describe(const TensorType& type) {
  return type.shape.empty() ? std::string(dtype_name(type.dtype))
                            : type_text(type.dtype, type.shape);
}

std::string describe(const Argument& argument) {
  if (JitAccess::tensor(argument) != nullptr) {
    return describe(type_of(argument));
  }
  const Scalar number = JitAccess::number(argument);
  return is_float(number.dtype) ? fmt::format("the number {}", number.to_double())
                                : fmt::format("the number {:.0f}", exact_value(number));
}

std::optional<Scalar> convert_number(Scalar number, DType dtype) {
  if (number.dtype == dtype) {
    return number;
  }
  const Scalar converted = number.cast(dtype);
  const long double before = exact_value(number);
  const long double after = exact_value(converted);
  const bool rounded = is_float(dtype) && std::isfinite(before) && std::isfinite(after);
  if (before == after || rounded || (std::isnan(before) && std::isnan(after))) {
    return converted;
  }
  return std::nullopt;
}

std::optional<int> find_alias(const Arguments& arguments, std::span<const Tensor> results,
                              std::size_t index) {
  const runtime::TensorData& result = runtime::Access::of(results[index]);
  if (result.read_only) {
    fail(ErrorKind::argument, "result {} is read-only", index);
  }
  for (std::size_t other = 0; other < index; ++other) {
    if (result.touched.overlaps(runtime::Access::of(results[other]).touched)) {
      fail(ErrorKind::argument, "results {} and {} overlap", other, index);
    }
  }
  std::optional<int> alias;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const runtime::TensorData* argument = arguments.tensor(i);
    if (argument == nullptr || !result.touched.overlaps(argument->touched)) {
      continue;
    }
    if (alias || !is_same_array(result, *argument)) {
      fail(ErrorKind::argument,
           "result {} overlaps {}; a result may only share memory with one argument, which must be "
           "dense and have the same address, dtype and shape",
           index, i < arguments.given.size() ? fmt::format("argument {}", i) : "a captured tensor");
    }
    alias = static_cast<int>(i);
  }
  return alias;
}

}  // namespace kiln::detail
