// How operations report a user's mistake.
#pragma once

#include <fmt/core.h>

#include <source_location>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "ops/access.hpp"

namespace kiln::ops {

/// Marks an operation as in progress on this thread. Operations are built of one another, and the
/// outermost is the one that the user wrote, so that is the one that `reject` names.
class Call {
 public:
  /// The operands must outlive the call.
  template <class... Others>
  Call(std::string_view name, const Operand& first, const Others&... others)
      : Call(name, Access::location(first)) {
    note(first);
    (note(others), ...);
  }
  Call(std::string_view name, std::source_location where, const std::vector<Expr>& operands);
  Call(std::string_view name, std::source_location where);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Throws "file:line:column: name(operand types): problem".
  [[noreturn]] static void reject(ErrorKind kind, std::string_view problem);

 private:
  void note(const Expr& operand);
  void note(const std::optional<Operand>& operand);

  std::string_view name_;
  std::source_location where_;
  std::vector<const Expr*> operands_;
};

template <class... Args>
[[noreturn]] void reject(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  Call::reject(kind, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace kiln::ops
