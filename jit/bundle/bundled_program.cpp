#include "jit/bundle/bundled_program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "ir/text/printer.hpp"
#include "jit/bundle/targets.hpp"
#include "jit/bundle/usage.hpp"
#include "jit/variants/sizes.hpp"

namespace kiln::detail {
namespace {

using bundle::Family;
using bundle::StoredFunction;

ir::Index combine_indices(Formula::Op op, const ir::Index& a, const ir::Index& b) {
  switch (op) {
    case Formula::Op::add:
      return a + b;
    case Formula::Op::multiply:
      return a * b;
    case Formula::Op::floor_div:
      return floor_div(a, b);
    case Formula::Op::floor_mod:
      return floor_mod(a, b);
    case Formula::Op::min:
      return min(a, b);
    default:
      return max(a, b);
  }
}

ir::NodePtr node_of(const StoredFunction::Tensor& tensor, const StoredFunction& function) {
  ir::Indices shape;
  for (const Formula& size : tensor.shape) {
    ir::Indices stack = {0};
    for (const auto& [op, operand] : size.steps) {
      if (op == Formula::Op::constant) {
        stack.emplace_back(operand);
      } else if (op == Formula::Op::symbol) {
        stack.push_back(ir::Index::symbol(function.dimensions[operand].name));
      } else {
        const ir::Index right = stack.back();
        stack.pop_back();
        stack.back() = combine_indices(op, stack.back(), right);
      }
    }
    shape.push_back(stack.back());
  }
  return ir::make_node(ir::Input{tensor.name}, tensor.dtype, std::move(shape));
}

// Makes a plan refuse the calls that are not of the class of `call`.
void narrow(plan::Plan& plan, const codegen::Call& call) {
  for (std::size_t i = 0; i < plan.arguments.size(); ++i) {
    plan.arguments[i].layout = call.arguments[i].layout;
  }
  for (std::size_t i = 0; i < plan.results.size(); ++i) {
    plan.results[i].aligned = call.results[i].aligned;
  }
}

void pin(plan::Plan& plan, std::span<const std::int64_t> symbols) {
  for (std::int64_t i = 0; i < std::ssize(symbols); ++i) {
    plan.guards.push_back({{{{Formula::Op::symbol, i}}}, symbols[i], symbols[i]});
  }
}

std::string describe_placement(const std::optional<int>& argument) {
  return argument ? fmt::format("overwrites argument {}", *argument) : "has its own memory";
}

struct Installed {
  std::mutex mutex;
  std::multimap<std::string, std::shared_ptr<const BundledProgram>> by_digest;
};

Installed& installed_programs() {
  static const Immortal<Installed> installed;
  return *installed;
}

std::vector<std::shared_ptr<const BundledProgram>> installed_for(
    const ir::Graph& graph, const codegen::LowerOptions& options) {
  Installed& installed = installed_programs();
  const std::scoped_lock lock(installed.mutex);
  std::vector<std::shared_ptr<const BundledProgram>> programs;
  if (installed.by_digest.empty() || options.checks.any()) {
    return programs;
  }
  const auto [first, last] = installed.by_digest.equal_range(graph_digest(graph));
  for (auto entry = first; entry != last; ++entry) {
    const StoredFunction& stored = entry->second->stored();
    if (stored.fast_math == options.fast_math && stored.fuse == options.fuse) {
      programs.push_back(entry->second);
    }
  }
  return programs;
}

}  // namespace

ir::Graph BundledProgram::signature() const {
  ir::Graph graph = {.name = function_.name};
  std::set<std::string> bound;
  for (const StoredFunction::Tensor& parameter : function_.parameters) {
    graph.inputs.push_back(node_of(parameter, function_));
    for (const ir::Index& size : graph.inputs.back()->shape) {
      if (size.atom() != nullptr && size.atom()->is_leaf()) {
        bound.insert(size.atom()->name);
      } else if (size.constant().value_or(-1) < 0) {
        contents_->file().damaged("a parameter has an impossible size");
      }
    }
  }
  if (bound.size() != function_.dimensions.size()) {
    contents_->file().damaged("a dimension belongs to no parameter");
  }
  for (const StoredFunction::Tensor& result : function_.results) {
    graph.outputs.push_back(node_of(result, function_));
  }
  return graph;
}

void BundledProgram::check(const Dimensions& dimensions) const {
  std::vector<std::int64_t> sizes;
  std::vector<std::string> named;
  for (const StoredFunction::Dimension& dimension : function_.dimensions) {
    const std::int64_t size = sizes.emplace_back(dimensions.at(dimension.name));
    named.push_back(fmt::format("{} = {}", dimension.name, size));
    if (dimension.min && (size < *dimension.min || size > *dimension.max)) {
      fail(ErrorKind::shape, "{}: {} is {}, but {} was compiled for {} = {}..{}", function_.name,
           dimension.name, size, contents_->file().name(), dimension.name, *dimension.min,
           *dimension.max);
    }
  }
  for (const StoredFunction::Requirement& requirement : function_.requirements) {
    if (requirement.non_negative.evaluate(sizes) < 0) {
      fail(ErrorKind::shape, "{}: {}, with {}", function_.name, requirement.message,
           fmt::join(named, ", "));
    }
  }
}

// Empty if the family is for such calls.
std::string BundledProgram::difference(const codegen::Call& call, const Family& family) const {
  for (std::size_t i = 0; i < family.results.size(); ++i) {
    if (call.results[i].in_place != family.results[i].in_place) {
      return fmt::format("result {} {}, but was compiled as one that {} (see --in-place)", i,
                         describe_placement(call.results[i].in_place),
                         describe_placement(family.results[i].in_place));
    }
  }
  for (std::size_t i = 0; i < family.arguments.size(); ++i) {
    const codegen::Call::Argument& given = call.arguments[i];
    const Family::Argument& made = family.arguments[i];
    const auto label = [&] {
      return fmt::format("argument {} ('{}')", i, function_.parameters[i].name);
    };
    if (given.by_value != made.by_value) {
      return fmt::format("{} is a {}, but was compiled as a {}", label(),
                         given.by_value ? "number" : "tensor", made.by_value ? "number" : "tensor");
    }
    if (!given.by_value && !family.any_layout && given.layout != made.layout) {
      return fmt::format("{} has other strides or another alignment than was compiled for",
                         label());
    }
  }
  for (std::size_t i = 0; i < family.results.size() && !family.any_layout; ++i) {
    if (call.results[i].aligned != family.results[i].aligned) {
      return fmt::format("result {} has another alignment than was compiled for", i);
    }
  }
  return {};
}

std::optional<LoadedPlan> BundledProgram::find(const codegen::Call& call,
                                               runtime::Device& device) const {
  return search(call, device).found;
}

BundledProgram::Search BundledProgram::search(const codegen::Call& call,
                                              runtime::Device& device) const {
  Search result;
  const Target& target = device.target();
  bool has_rivals = false;
  for (const bundle::TargetPart* part : usable_on(target, function_.targets)) {
    // Code that was made for an older generation may need more than this one has.
    const bool is_foreign = part->target != bundle::stored_name(target);
    const auto fits = [&](const plan::Launch& launch) {
      return !is_foreign || launch.dynamic_shared_bytes <= target.most_shared_bytes();
    };
    for (const Family& family : contents_->families(function_, *part)) {
      if (!difference(call, family).empty()) {
        continue;
      }
      const std::vector<std::int64_t> symbols = symbol_values(family.symbols, call);
      for (const bundle::Variant& variant : family.variants) {
        if (!family.serves(variant, symbols)) {
          continue;
        }
        bundle::StoredPlan stored = contents_->plan(function_, family, variant);
        if (!std::ranges::all_of(stored.plan.launches, fits)) {
          result.lacked_shared_memory = true;
          continue;
        }
        LoadedPlan loaded = {std::move(stored.plan)};
        narrow(loaded.plan, call);
        if (variant.any_size && (has_rivals || &variant != family.variants.data())) {
          pin(loaded.plan, symbols);
        }
        for (const bundle::StoredBinary& binary : stored.kernels) {
          loaded.kernels.push_back(contents_->load(binary, device));
        }
        logging::debug("found {} for {} in {}", function_.name, part->target,
                       contents_->file().name());
        return {std::move(loaded)};
      }
      has_rivals = true;
    }
  }
  return result;
}

std::vector<const bundle::TargetPart*> BundledProgram::require_targets(
    const runtime::Device& device) const {
  std::vector<const bundle::TargetPart*> usable = usable_on(device.target(), function_.targets);
  if (usable.empty()) {
    std::vector<std::string_view> names;
    std::ranges::transform(function_.targets, std::back_inserter(names),
                           &bundle::TargetPart::target);
    fail(ErrorKind::unavailable, "{}: {} needs code for {}, but {} was compiled for {}",
         function_.name, device.name(), bundle::stored_name(device.target()),
         contents_->file().name(), fmt::join(names, ", "));
  }
  return usable;
}

LoadedPlan BundledProgram::require(const codegen::Call& call, runtime::Device& device) const {
  Search result = search(call, device);
  if (result.found) {
    return *std::move(result.found);
  }
  const bundle::TargetPart& part = *require_targets(device).front();
  if (result.lacked_shared_memory) {
    fail(ErrorKind::unavailable,
         "{}: the kernels for {} in {} need more shared memory than {} has; compile it for {} too",
         function_.name, part.target, contents_->file().name(), device.name(),
         bundle::stored_name(device.target()));
  }
  // The nearest family is one for any layout that places the results as the call does.
  const auto nearness = [&](const Family& family) {
    return std::pair(std::ranges::equal(family.results, call.results, {}, &Family::Result::in_place,
                                        &codegen::Call::Result::in_place),
                     family.any_layout);
  };
  const std::vector<Family>& families = contents_->families(function_, part);
  const auto nearest = std::ranges::max_element(families, {}, nearness);
  const std::string differs = nearest != families.end() ? difference(call, *nearest) : "";
  fail(ErrorKind::unavailable, "{}: {} has no variant for this call: {}", function_.name,
       contents_->file().name(),
       differs.empty()
           ? fmt::format("those for {} do not serve its sizes on {}", part.target, device.name())
           : differs);
}

bool BundledProgram::covers(const ir::Graph& graph, const codegen::Call& call,
                            const SizeRanges& ranges, const runtime::Device& device) const {
  const auto contains = [](const StoredFunction::Dimension& stored, const SizeRange& wanted) {
    return !stored.min || (*stored.min <= wanted.min && wanted.max <= *stored.max);
  };
  const auto fits = [&](const Family& family) { return difference(call, family).empty(); };
  const auto usable = usable_on(device.target(), function_.targets);
  return std::ranges::equal(function_.dimensions, ranges_of(graph, call, ranges), contains) &&
         !usable.empty() &&
         std::ranges::any_of(contents_->families(function_, *usable.front()), fits);
}

CompileProgress BundledProgram::load_all(runtime::Device& device) const {
  CompileProgress counts;
  std::set<std::shared_ptr<runtime::Kernel>> kernels;
  for (const Family& family : contents_->families(function_, *require_targets(device).front())) {
    for (const bundle::Variant& variant : family.variants) {
      ++counts.variants;
      for (const bundle::StoredBinary& binary :
           contents_->plan(function_, family, variant).kernels) {
        kernels.insert(contents_->load(binary, device));
      }
    }
  }
  counts.kernels = counts.ready = std::ssize(kernels);
  return counts;
}

std::string explain_plan(const plan::Plan& plan) {
  std::string text;
  int number = 0;
  for (const plan::Launch& launch : plan.launches) {
    text += fmt::format("launch {}\n  computes  {}\n  schedule  {}\n", ++number,
                        launch.work.computes, launch.work.schedule);
  }
  return text;
}

std::string graph_digest(const ir::Graph& graph) {
  return bundle::digest_of(ir::print_program(graph));
}

void install(std::shared_ptr<const BundledProgram> program) {
  Installed& installed = installed_programs();
  const std::scoped_lock lock(installed.mutex);
  installed.by_digest.emplace(program->stored().graph_digest, std::move(program));
}

std::optional<LoadedPlan> find_installed(const ir::Graph& graph, const codegen::Call& call,
                                         const codegen::LowerOptions& options,
                                         runtime::Device& device) {
  for (const auto& program : installed_for(graph, options)) {
    if (std::optional<LoadedPlan> loaded = program->find(call, device)) {
      return loaded;
    }
  }
  return std::nullopt;
}

std::shared_ptr<const BundledProgram> installed_program(const ir::Graph& graph,
                                                        const codegen::Call& call,
                                                        const SizeRanges& ranges,
                                                        const codegen::LowerOptions& options,
                                                        const runtime::Device& device) {
  for (const auto& program : installed_for(graph, options)) {
    if (program->covers(graph, call, ranges, device)) {
      return program;
    }
  }
  return nullptr;
}

}  // namespace kiln::detail
