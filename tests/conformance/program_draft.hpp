// A program that grows a line at a time. Each line is a guess, which the parser accepts or refuses,
// so the rules for shapes and dtypes are not written a second time here.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "base/dtype.hpp"
#include "ir/interpreter/primitives.hpp"
#include "ir/verify.hpp"
#include "kiln/error.hpp"
#include "ops/program_text.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {

class ProgramDraft {
 public:
  struct Value {
    std::string name;
    ir::NodePtr node;
    /// Whether devices may differ in it. It is then kept from operations that would magnify that.
    bool is_inexact = false;

    int rank() const { return node->rank(); }
  };

  ProgramDraft(std::int64_t max_elements, Values data) : max_elements_(max_elements), data_(data) {}

  const std::vector<Value>& values() const { return values_; }
  const Dimensions& dimensions() const { return dimensions_; }

  std::string add_dimension(std::int64_t size) {
    std::string name = fmt::format("D{}", dimensions_.size());
    dimensions_[name] = size;
    return name;
  }

  /// It is forgotten again if the next line is refused.
  std::string add_parameter(std::string_view dtype, const std::vector<std::string>& sizes) {
    std::string name = fmt::format("p{}", parameters_.size());
    parameters_.push_back(sizes.empty()
                              ? fmt::format("{}: {}", name, dtype)
                              : fmt::format("{}: {}[{}]", name, dtype, comma_separated(sizes)));
    return name;
  }

  /// Adds `expression` as the next value, if it is valid and not too large.
  void try_line(const std::string& expression) {
    const std::optional<ir::Graph> graph = parsed(text_returning(expression));
    if (graph && allows(*graph, dimensions_)) {
      const bool is_inexact =
          std::ranges::any_of(ir::topological_order(graph->outputs),
                              [&](const ir::NodePtr& node) { return rounds_freely(*node); });
      values_.push_back({fmt::format("v{}", values_.size()), graph->outputs[0], is_inexact});
      body_ += fmt::format("    {} = {}\n", values_.back().name, expression);
      parameters_kept_ = parameters_.size();
    }
    parameters_.resize(parameters_kept_);
  }

  std::string text_returning(std::string_view results) const {
    return fmt::format("def f({}):\n{}    return {}\n", comma_separated(parameters_), body_,
                       results);
  }

  /// Whether `graph` may be called with these sizes, and is then not too large.
  bool allows(const ir::Graph& graph, const Dimensions& dimensions) const {
    const auto is_unmet = [&](const ir::Requirement& requirement) {
      return size_of(requirement.non_negative, dimensions) < 0;
    };
    const auto is_too_large = [&](const ir::NodePtr& node) {
      return size_of(node->size(), dimensions) > max_elements_;
    };
    return std::ranges::none_of(ir::requirements(graph), is_unmet) &&
           std::ranges::none_of(graph.inputs, is_too_large) &&
           std::ranges::none_of(ir::topological_order(graph.outputs), is_too_large);
  }

 private:
  static std::optional<ir::Graph> parsed(const std::string& text) {
    try {
      return ops::parse_program(text, "random.kiln");
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::internal || error.kind() == ErrorKind::syntax) {
        throw;
      }
      return std::nullopt;
    }
  }

  bool rounds_freely(const ir::Node& node) const {
    if (const auto* elementwise = node.as<ir::Elementwise>()) {
      return is_float(node.dtype) && !ir::is_exactly_rounded(elementwise->op);
    }
    const auto* reduce = node.as<ir::Reduce>();
    const bool sums = node.is<ir::Scan>() || node.is<ir::ScatterAdd>() || node.is<ir::MatMul>() ||
                      (reduce != nullptr && reduce->op == ir::ReduceOp::sum);
    return sums && is_float(node.dtype) && data_ != Values::whole;
  }

  std::int64_t max_elements_;
  Values data_;
  Dimensions dimensions_;
  std::vector<std::string> parameters_;
  std::size_t parameters_kept_ = 0;
  std::string body_;
  std::vector<Value> values_;
};

}  // namespace kiln::test
