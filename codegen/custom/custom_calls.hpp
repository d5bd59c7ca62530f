// A user's kernel as one launch of a plan.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/body/build_body.hpp"
#include "codegen/program/program_builder.hpp"
#include "ir/custom.hpp"

namespace kiln::codegen {

/// Takes a graph's CustomCall nodes through the pipeline. Its functions are called in this order.
class CustomCalls {
 public:
  CustomCalls(ProgramBuilder& program, const ir::Graph& graph, const Call& call)
      : program_(program), graph_(graph), call_(call) {}

  /// Builds each call's kernel. Gives `outputs` with copies added, so that the calls read and write
  /// only dense, aligned tensors. A call's operands are then just what passes through memory.
  std::vector<ir::NodePtr> isolate(std::vector<ir::NodePtr> outputs);

  /// Finds a tensor for each result, where its initial value is then written too.
  void place_results(const ir::Fusion& fusion, Placement& placement);

  /// A body that computes nothing, but shows other passes which tensors the call reads and writes.
  Body body_of(const ir::Group& group, const Placement& placement) const;

  void launch(const Body& body);

 private:
  struct Built {
    ir::CustomBuild build;  ///< A field's `number` is now that of its operand or argument.
    std::vector<std::optional<int>> initial_operands;
    std::vector<int> result_tensors;
  };

  ir::NodePtr isolated_call(const ir::Node& call);
  ir::NodePtr stored(ir::NodePtr value) const;
  int argument_number(const ir::Node& input) const;
  Binding binding_of(const ir::CustomField& field, const Body& body) const;

  ProgramBuilder& program_;
  const ir::Graph& graph_;
  const Call& call_;
  std::vector<ir::NodePtr> misaligned_outputs_;
  std::unordered_map<const ir::Node*, Built> built_;
};

}  // namespace kiln::codegen
