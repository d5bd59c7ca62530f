// The pipeline: verify, simplify, fuse, build bodies, schedule, print.
#include "codegen/lower.hpp"

#include <algorithm>
#include <map>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/body/build_body.hpp"
#include "codegen/channels_last.hpp"
#include "codegen/checks/overflow.hpp"
#include "codegen/cpu/schedule.hpp"
#include "codegen/custom/custom_calls.hpp"
#include "codegen/custom/scalar_call.hpp"
#include "codegen/gpu/schedule.hpp"
#include "codegen/in_place.hpp"
#include "codegen/kernel/element.hpp"
#include "codegen/prepare.hpp"
#include "codegen/program/work.hpp"
#include "ir/simplify.hpp"
#include "ir/verify.hpp"

namespace kiln::codegen {
namespace {

using ir::Index;
using ir::Indices;
using ir::Node;
using Source = plan::Parameter::Source;

class Lowering {
 public:
  Lowering(const ir::Graph& graph, const Call& call, const Target& target,
           const LowerOptions& options)
      : graph_(graph),
        call_(call),
        program_(target, options, call.any_size),
        custom_calls_(program_, graph, call) {
    ensure(
        call.arguments.size() == graph.inputs.size() && call.results.size() == graph.outputs.size(),
        "a call does not fit its graph");
  }

  Program run() && {
    verify(graph_);
    declare_arguments();
    check_requirements();
    const std::vector<ir::NodePtr> outputs = custom_calls_.isolate(prepare_outputs(
        simplify(program_.options().checks.overflow ? with_overflow_checks(graph_) : graph_)));
    const ir::Fusion fusion = fuse(fusion_request(outputs));
    declare_results(outputs);
    custom_calls_.place_results(fusion, placement_);
    std::vector<Body> bodies = build_bodies(fusion);
    share_buffers(outputs, bodies);
    for (Body& body : bodies) {
      program_.describe_next(body.description);
      schedule(std::move(body));
    }
    return finish(fusion);
  }

 private:
  void schedule(Body body) {
    if (body.kind == ir::Group::Kind::custom) {
      custom_calls_.launch(body);
    } else if (program_.target().is_gpu()) {
      schedule_for_gpu(program_, std::move(body));
    } else if (calls_scalar_function(body)) {
      program_.emulate([&] { schedule_for_gpu(program_, std::move(body)); });
    } else {
      schedule_for_cpu(program_, std::move(body));
    }
  }

  void declare_arguments() {
    for (int number = 0; number < std::ssize(graph_.inputs); ++number) {
      const Node& input = *graph_.inputs[number];
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (const ir::Atom* dimension = input.shape[axis].atom()) {
          program_.symbols().declare({dimension->name, number, axis, false},
                                     call_.any_size ? 0 : call_.arguments[number].shape.at(axis));
        }
      }
    }
    for (int number = 0; number < std::ssize(graph_.inputs); ++number) {
      placement_.sources.emplace(graph_.inputs[number].get(), declare_argument(number));
    }
  }

  Placement::Source declare_argument(int number) {
    const Node& input = *graph_.inputs[number];
    const Call::Argument& argument = call_.arguments[number];
    if (argument.by_value) {
      return {.number = number, .by_value = true};
    }
    Placement::Source source = {.packed = input.dtype == i4};
    Index span = argument.layout.dense ? input.size() : 1;
    Index lowest;
    for (int axis = 0; axis < input.rank() && !argument.layout.dense; ++axis) {
      const Index& stride = source.strides.emplace_back(stride_of_argument(number, axis));
      span = span + max(stride, -stride) * (input.shape[axis] - 1);
      lowest = lowest + min(stride, 0) * (input.shape[axis] - 1);
    }
    source.number = program_.add_tensor(
        {.source = Source::argument,
         .number = number,
         .dtype = carrier_of(input.dtype),
         .span = source.packed && argument.layout.dense ? ceil_div(span, 2) : span,
         .dense = argument.layout.dense,
         .aligned = argument.layout.aligned,
         .lowest = lowest,
         .packed = source.packed});
    return source;
  }

  Index stride_of_argument(int number, int axis) {
    const Call::Argument& argument = call_.arguments[number];
    const std::int8_t rule = argument.layout.rules[axis];
    if (rule >= 0) {
      return graph_.inputs[number]->shape[rule] * stride_of_argument(number, rule);
    }
    if (rule != Layout::kFree) {
      return rule == Layout::kUnit ? 1 : 0;
    }
    const std::string name = fmt::format("stride({}, {})", number, axis);
    program_.symbols().declare({name, number, axis, true},
                               call_.any_size ? 0 : argument.strides.at(axis));
    return Index::symbol(name, {});
  }

  void check_requirements() {
    for (const ir::Requirement& requirement : requirements(graph_)) {
      if (!program_.assumptions().require_non_negative(requirement.non_negative)) {
        std::map<std::string, std::int64_t> values;
        for_each_leaf(requirement.non_negative, [&](const ir::AtomPtr& symbol) {
          values[symbol->name] = program_.symbols().example(Index::of(symbol));
        });
        std::string where;
        for (const auto& [name, value] : values) {
          where += fmt::format("{} {} = {}", where.empty() ? ", with" : ",", name, value);
        }
        fail(ErrorKind::shape, "{}{}", requirement.message, where);
      }
    }
  }

  ir::FusionRequest fusion_request(const std::vector<ir::NodePtr>& outputs) const {
    ir::FusionRequest request = {.fuse = program_.options().fuse};
    for (std::size_t number = 0; number < outputs.size(); ++number) {
      const std::optional<int>& argument = call_.results[number].in_place;
      if (outputs[number]) {
        request.outputs.push_back(
            {outputs[number], argument ? graph_.inputs[*argument].get() : nullptr});
      }
    }
    return request;
  }

  void declare_results(const std::vector<ir::NodePtr>& outputs) {
    result_tensors_.resize(outputs.size());
    for (int number = 0; number < std::ssize(outputs); ++number) {
      if (const Node* output = outputs[number].get()) {
        result_tensors_[number] = program_.add_tensor({.source = Source::result,
                                                       .number = number,
                                                       .dtype = carrier_of(output->dtype),
                                                       .span = output->size(),
                                                       .aligned = call_.results[number].aligned});
        placement_.destinations[output].push_back(result_tensors_[number]);
      }
    }
  }

  std::vector<Body> build_bodies(const ir::Fusion& fusion) {
    std::vector<Body> bodies;
    std::unordered_map<const Node*, Indices> strides = channels_last_strides(fusion);
    for (const ir::Group& group : fusion.groups) {
      for (const ir::Group::Write& write : group.writes) {
        std::vector<int>& tensors = placement_.destinations[write.into];
        if (tensors.empty()) {
          tensors.push_back(
              program_.add_temporary(carrier_of(write.into->dtype), write.into->size()));
          placement_.strides.insert(strides.extract(write.into));
        }
        placement_.sources.try_emplace(write.into, Placement::Source{.number = tensors.front()});
      }
      bodies.push_back(group.kind == ir::Group::Kind::custom
                           ? custom_calls_.body_of(group, placement_)
                           : build_body(group, placement_));
      describe_work(group, bodies.back());
    }
    return bodies;
  }

  void share_buffers(const std::vector<ir::NodePtr>& outputs, std::vector<Body>& bodies) {
    for (std::size_t number = 0; number < outputs.size(); ++number) {
      const std::optional<int>& argument = call_.results[number].in_place;
      if (!outputs[number] || !argument) {
        continue;
      }
      const Node& input = *graph_.inputs[*argument];
      const int tensor = placement_.sources.at(&input).number;
      if (!write_in_place(program_, bodies, result_tensors_[number], tensor)) {
        notes_ += fmt::format(
            "not in place: result {} goes through a temporary, since {} is read after or away from "
            "where it is written\n",
            number, input.as<ir::Input>()->name);
      }
    }
  }

  std::vector<Formula> formulas(const Indices& shape) {
    std::vector<Formula> result;
    for (const Index& size : shape) {
      result.push_back(program_.symbols().formula(size));
    }
    return result;
  }

  Program finish(const ir::Fusion& fusion) {
    std::vector<plan::Argument> arguments;
    for (std::size_t number = 0; number < graph_.inputs.size(); ++number) {
      const Node& input = *graph_.inputs[number];
      arguments.push_back({input.as<ir::Input>()->name, input.dtype, formulas(input.shape),
                           call_.arguments[number].layout, call_.arguments[number].by_value});
    }
    std::vector<plan::Result> results;
    for (std::size_t number = 0; number < graph_.outputs.size(); ++number) {
      const Node& output = *graph_.outputs[number];
      results.push_back({output.dtype, formulas(output.shape), call_.results[number].aligned,
                         call_.results[number].in_place});
    }
    const bool explain = program_.options().explain;
    Program program = std::move(program_).finish();
    program.plan.arguments = std::move(arguments);
    program.plan.results = std::move(results);
    if (explain) {
      for (const ir::Refusal& refusal : fusion.refusals) {
        program.explanation += fmt::format("not fused: {} {}: {}\n", name_of(*refusal.node),
                                           type_of(*refusal.node), refusal.reason);
      }
      program.explanation += notes_;
    }
    return program;
  }

  const ir::Graph& graph_;
  const Call& call_;
  ProgramBuilder program_;
  CustomCalls custom_calls_;
  Placement placement_;
  std::vector<int> result_tensors_;
  std::string notes_;
};

}  // namespace

Program lower(const ir::Graph& graph, const Call& call, const Target& target,
              const LowerOptions& options) {
  Program program = Lowering(graph, call, target, options).run();
  const auto origin = std::make_shared<const Origin>(Origin{graph, call, options});
  for (KernelSource& kernel : program.kernels) {
    kernel.origin = origin;
  }
  return program;
}

}  // namespace kiln::codegen
