#pragma once

#include <fmt/core.h>

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/scalar.hpp"
#include "base/target.hpp"
#include "codegen/kernel/kernel.hpp"

namespace kiln::codegen::llvm_source {

class Function;

/// A value of the function being written, or a constant. term.hpp does arithmetic on these.
struct Term {
  Function* function = nullptr;
  Type type;
  std::string name;

  /// As an operand is spelled: "<8 x float> %t3".
  std::string typed() const;
};

/// f16 and bf16 are held as i16, and bool as i1.
std::string type_name(Type type);

/// How the name of an overloaded intrinsic spells `type`: "v8f32".
std::string type_suffix(Type type);

/// The body of one LLVM function, as text.
class Function {
 public:
  explicit Function(const Target& target) : target_(target) {}

  /// Whether the target has the LLVM feature, such as "+fma".
  bool has(std::string_view feature) const;
  bool is_x86() const { return target_.cpu_model.starts_with("x86-64"); }
  bool has_fma() const { return !is_x86() || has("+fma"); }

  /// `value` in every lane.
  Term constant(Scalar value, int lanes = 1);

  /// Appends an instruction that has no result.
  template <class... Args>
  void run(fmt::format_string<Args...> format, Args&&... args) {
    code_ += "  " + fmt::vformat(format, fmt::make_format_args(args...)) + "\n";
  }

  /// Appends an instruction, and returns the name of its result.
  template <class... Args>
  std::string define(fmt::format_string<Args...> format, Args&&... args) {
    std::string name = "%" + fresh_name("t");
    run("{} = {}", name, fmt::vformat(format, fmt::make_format_args(args...)));
    return name;
  }

  template <class... Args>
  Term term(Type type, fmt::format_string<Args...> format, Args&&... args) {
    return {this, type, define(format, std::forward<Args>(args)...)};
  }

  /// Calls `callee`, an intrinsic or a function of the C maths library.
  Term call(Type result, std::string_view callee, std::span<const Term> arguments);
  void declare(std::string declaration) { declarations_.insert(std::move(declaration)); }

  /// Reserves stack for `type`, and returns its address.
  std::string allocate(std::string_view type, int alignment);

  std::string fresh_name(std::string_view stem);
  void begin_block(const std::string& label);
  const std::string& current_block() const { return block_; }

  /// Runs `body` if the scalar `condition` holds.
  void when(const Term& condition, const std::function<void()>& body);

  /// What `body` computes if the scalar `condition` holds; otherwise `fallback`.
  Term when(const Term& condition, const Term& fallback, const std::function<Term()>& body);

  std::string body() const { return "entry:\n" + allocations_ + code_; }
  const std::set<std::string>& declarations() const { return declarations_; }

 private:
  const Target& target_;
  std::string allocations_;
  std::string code_;
  std::string block_ = "entry";
  std::set<std::string> declarations_;
  int names_made_ = 0;
};

}  // namespace kiln::codegen::llvm_source
