#include "ops/call.hpp"

#include <string>

#include "ops/number.hpp"

namespace kiln::ops {
namespace {

constexpr std::size_t kMaxOperandsShown = 8;

thread_local const Call* outermost = nullptr;

std::string describe(const Expr& operand) {
  if (const std::optional<ir::Index> index = as_index(operand)) {
    return index->to_string();
  }
  if (const std::optional<double> value = as_double(operand)) {
    return fmt::format("{}", *value);
  }
  return ir::type_of(*Access::node(operand));
}

}  // namespace

Call::Call(std::string_view name, std::source_location where) : name_(name), where_(where) {
  if (outermost == nullptr) {
    outermost = this;
  }
}

Call::Call(std::string_view name, std::source_location where, const std::vector<Expr>& operands)
    : Call(name, where) {
  for (const Expr& operand : operands) {
    note(operand);
  }
}

Call::~Call() {
  if (outermost == this) {
    outermost = nullptr;
  }
}

void Call::note(const Expr& operand) {
  if (outermost == this) {
    operands_.push_back(&operand);
  }
}

void Call::note(const std::optional<Operand>& operand) {
  if (operand) {
    note(*operand);
  }
}

void Call::reject(ErrorKind kind, std::string_view problem) {
  if (outermost == nullptr) {
    fail(kind, "{}", problem);
  }
  const Call& call = *outermost;
  std::string operands;
  for (std::size_t i = 0; i < call.operands_.size() && i <= kMaxOperandsShown; ++i) {
    operands += i == 0 ? "" : ", ";
    operands += i == kMaxOperandsShown ? "..." : describe(*call.operands_[i]);
  }
  // A call from program text has no C++ line: the evaluator adds the line of the text.
  const std::string place = call.where_.line() == 0
                                ? ""
                                : fmt::format("{}:{}:{}: ", call.where_.file_name(),
                                              call.where_.line(), call.where_.column());
  fail(kind, "{}{}{}: {}", place, call.name_, operands.empty() ? "" : "(" + operands + ")",
       problem);
}

}  // namespace kiln::ops
