#include "ir/text/printer.hpp"

#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

#include "base/dtype.hpp"
#include "ir/custom.hpp"
#include "ir/text/lexer.hpp"

namespace kiln::ir {
namespace {

// Hands out names that program text accepts, each once.
class Names {
 public:
  /// `wanted` itself if that is possible, or else `stem` and a number.
  std::string claim(const std::string& wanted, const std::string& stem) {
    const bool has_meaning =
        parse_dtype(wanted) || wanted == "True" || wanted == "False" || wanted == "None";
    return text::is_name(wanted) && !has_meaning && taken_.insert(wanted).second ? wanted
                                                                                 : fresh(stem);
  }

  std::string fresh(const std::string& stem) {
    while (true) {
      std::string name = stem + std::to_string(counts_[stem]++);
      if (taken_.insert(name).second) {
        return name;
      }
    }
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, std::int64_t> counts_;
};

std::string_view spell_flag(bool flag) {
  return flag ? "True" : "False";
}

class Printer {
 public:
  std::string print(const Graph& graph) {
    std::vector<std::string> parameters;
    for (const NodePtr& input : graph.inputs) {
      const std::string name = names_.claim(input->as<Input>()->name, "arg");
      parameters.push_back(name + ": " + spell_type(*input));
      variables_.emplace(input.get(), name);
    }
    std::string text = fmt::format("def {}({}):\n", Names().claim(graph.name, "program"),
                                   fmt::join(parameters, ", "));
    for (const NodePtr& node : topological_order(graph.outputs)) {
      if (!node->is<Input>()) {
        text += statement(*node);
      }
    }
    return text + "    return " + spell_variables(graph.outputs) + "\n";
  }

 private:
  std::string statement(const Node& node) {
    const std::string& variable = variables_.emplace(&node, names_.fresh("t")).first->second;
    std::string text = fmt::format("    {} = prim_{}({}", variable,
                                   node.is<Reduce>() ? "reduce" : name_of(node), spell_type(node));
    if (!node.operands.empty()) {
      text += ", " + spell_variables(node.operands);
    }
    text += std::visit([&](const auto& op) { return attributes(op); }, node.op) + ")";
    if (const auto* constant = node.as<Constant>()) {
      text += fmt::format("  # {:.9g}", constant->value.to_double());
    }
    return text + "\n";
  }

  template <class Primitive>
  static std::string attributes(const Primitive& op) {
    if constexpr (requires { op.wrap_negative; }) {
      return fmt::format(", axis={}, wrap_negative={}", op.axis, spell_flag(op.wrap_negative));
    } else {
      static_assert(std::is_empty_v<Primitive> || std::is_same_v<Primitive, Elementwise> ||
                        std::is_same_v<Primitive, Input>,
                    "this primitive's attributes need a spelling");
      return "";
    }
  }

  static std::string attributes(const Constant& op) {
    return fmt::format(", bits={:#x}", op.value.bits);
  }

  std::string attributes(const DimValue& op) { return ", value=" + renamed(op.value).to_string(); }

  static std::string attributes(const Transpose& op) {
    return fmt::format(", order=[{}]", fmt::join(op.order, ", "));
  }

  std::string attributes(const Slice& op) {
    return fmt::format(", start={}, step=[{}]", spell_indices(op.start), fmt::join(op.step, ", "));
  }

  static std::string attributes(const Window& op) {
    return fmt::format(", axis={}, step={}, dilation={}", op.axis, op.step, op.dilation);
  }

  static std::string attributes(const Concat& op) { return fmt::format(", axis={}", op.axis); }

  static std::string attributes(const Reduce& op) {
    return fmt::format(", op=\"{}\", axes=[{}]", name_of(op.op), fmt::join(op.axes, ", "));
  }

  static std::string attributes(const Scan& op) {
    return fmt::format(", op=\"{}\", axis={}", name_of(op.op), op.axis);
  }

  static std::string attributes(const ArgSort& op) {
    return fmt::format(", axis={}, descending={}", op.axis, spell_flag(op.descending));
  }

  static std::string attributes(const MatMul& op) {
    return fmt::format(", tf32={}", spell_flag(op.tf32));
  }

  static std::string attributes(const OverflowCheck& op) {
    return fmt::format(", operation=\"{}\"", op.operation);
  }

  static std::string attributes(const ScalarCall& op) { return ", " + fingerprint_of(op); }

  std::string attributes(const CustomCall& op) {
    return fmt::format(", {}, sizes={}", fingerprint_of(op), spell_indices(op.launch->sizes()));
  }

  static std::string attributes(const CustomResult& op) {
    return fmt::format(", number={}", op.number);
  }

  std::string spell_variables(const std::vector<NodePtr>& nodes) const {
    std::string text;
    for (const NodePtr& node : nodes) {
      text += (text.empty() ? "" : ", ") + variables_.at(node.get());
    }
    return text;
  }

  std::string spell_type(const Node& node) {
    return std::string(dtype_name(node.dtype)) +
           (node.shape.empty() ? "" : spell_indices(node.shape));
  }

  std::string spell_indices(Indices indices) {
    for (Index& index : indices) {
      index = renamed(index);
    }
    return to_string(indices);
  }

  Index renamed(const Index& index) {
    return substitute(index, [&](const Atom& symbol) -> std::optional<Index> {
      const auto [entry, is_new] = dimensions_.try_emplace(symbol.name);
      if (is_new) {
        entry->second = names_.claim(symbol.name, "dim");
      }
      if (entry->second == symbol.name) {
        return std::nullopt;
      }
      return Index::symbol(entry->second, symbol.range);
    });
  }

  Names names_;
  std::unordered_map<const Node*, std::string> variables_;
  std::unordered_map<std::string, std::string> dimensions_;
};

}  // namespace

std::string print_program(const Graph& graph) {
  return Printer().print(graph);
}

}  // namespace kiln::ir
