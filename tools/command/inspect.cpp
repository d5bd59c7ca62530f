#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/byte_size.hpp"
#include "jit/bundle/bundle_state.hpp"
#include "jit/custom/signature.hpp"
#include "runtime/kernel_resources.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

using bundle::ContentsReader;
using bundle::StoredFunction;

Json describe_binary(const ContentsReader& contents, const bundle::StoredBinary& stored) {
  const runtime::Binary binary = contents.binary(stored);
  const runtime::KernelResources resources = runtime::resources_of(binary, stored.entry);
  const auto if_known = [&](int figure) { return resources.registers > 0 ? Json(figure) : Json(); };
  return {{"entry", stored.entry},
          {"registers", if_known(resources.registers)},
          {"shared_bytes", if_known(resources.shared_bytes)},
          {"dynamic_shared_bytes", 0},
          {"stack_bytes", if_known(resources.stack_bytes)},
          {"code_bytes", binary.code.size()},
          {"ptx_bytes", binary.portable.size()}};
}

// It reads, and so checks, every plan.
Json describe_target(const ContentsReader& contents, const StoredFunction& function,
                     const bundle::TargetPart& target) {
  std::map<std::pair<int, int>, std::size_t> numbers;
  Json kernels = Json::array();
  int variants = 0;
  int tuned = 0;
  for (const bundle::Family& family : contents.families(function, target)) {
    for (const bundle::Variant& variant : family.variants) {
      ++variants;
      tuned += variant.tuned ? 1 : 0;
      const bundle::StoredPlan stored = contents.plan(function, family, variant);
      for (const plan::Launch& launch : stored.plan.launches) {
        const bundle::StoredBinary& binary = stored.kernels[launch.kernel];
        const auto [entry, is_new] =
            numbers.try_emplace({binary.code_part, binary.portable_part}, kernels.size());
        if (is_new) {
          Json kernel = describe_binary(contents, binary);
          kernel["dynamic_shared_bytes"] = launch.dynamic_shared_bytes;
          kernel["computes"] = launch.work.computes;
          kernel["schedule"] = (family.any_layout ? "any layout: " : "") + launch.work.schedule;
          kernels.push_back(std::move(kernel));
        }
      }
    }
  }
  return {
      {"target", target.target}, {"variants", variants}, {"tuned", tuned}, {"kernels", kernels}};
}

std::string kernel_table(const Json& kernels) {
  constexpr std::string_view kRow = "    {:<20} {:>9} {:>7} {:>6} {:>8}  {}\n";
  const auto figure = [](const Json& value) { return value.is_null() ? "-" : value.dump(); };
  std::string text =
      fmt::format(kRow, "kernel", "registers", "shared", "stack", "code", "schedule");
  for (const Json& kernel : kernels) {
    Json shared = kernel["shared_bytes"];
    if (!shared.is_null()) {
      shared = shared.get<int>() + kernel["dynamic_shared_bytes"].get<int>();
    }
    text += fmt::format(kRow, kernel["entry"].get<std::string>(), figure(kernel["registers"]),
                        figure(shared), figure(kernel["stack_bytes"]), figure(kernel["code_bytes"]),
                        kernel.value("schedule", ""));
  }
  return text;
}

void describe_function(const detail::BundleState& state, const StoredFunction& function,
                       Report& report) {
  const ir::Graph graph = state.program(function.name).graph;
  std::vector<std::string> results;
  for (const ir::NodePtr& output : graph.outputs) {
    results.push_back(ir::type_of(*output));
  }
  Json json = {{"name", function.name},        {"signature", signature_of(graph)},
               {"results", results},           {"fast_math", function.fast_math},
               {"dimensions", Json::object()}, {"targets", Json::array()}};
  report.text += fmt::format("\n{} -> {}{}\n", signature_of(graph), fmt::join(results, ", "),
                             function.fast_math ? ", with fast math" : "");
  for (const auto& [name, min, max] : function.dimensions) {
    json["dimensions"][name] = min ? Json{{"min", *min}, {"max", *max}} : Json();
    report.text +=
        fmt::format("  {} = {}\n", name, min ? fmt::format("{}..{}", *min, *max) : "any");
  }
  for (const bundle::TargetPart& part : function.targets) {
    const Json target = describe_target(state.contents(), function, part);
    report.text += fmt::format("  {}: {} variants, {} of them tuned\n{}", part.target,
                               target["variants"].get<int>(), target["tuned"].get<int>(),
                               kernel_table(target["kernels"]));
    json["targets"].push_back(target);
  }
  report.json["functions"].push_back(std::move(json));
}

void describe_custom_kernel(const ContentsReader& contents, const bundle::StoredKernel& kernel,
                            Report& report) {
  Json json = {{"name", kernel.name}, {"targets", Json::array()}};
  report.text += fmt::format("\nkernel {}\n", kernel.name);
  for (const bundle::TargetPart& part : kernel.targets) {
    const bundle::StoredImage image = contents.image(part);
    const std::string parameters = custom::describe_parameters(image.parameters);
    const Json binaries = Json::array({describe_binary(contents, image.binary)});
    report.text += fmt::format("  {}: {}\n{}", part.target, parameters, kernel_table(binaries));
    json["targets"].push_back(
        {{"target", part.target}, {"parameters", parameters}, {"kernels", binaries}});
  }
  report.json["custom_kernels"].push_back(std::move(json));
}

}  // namespace

Report inspect(const Options& options) {
  const Bundle bundle = Bundle::load(*options.bundle);
  const detail::BundleState& state = detail::BundleState::of(bundle);
  const std::size_t bytes = state.contents().file().size();
  Report report = {
      .text = fmt::format("{}: version {}, {}, for {}\n", *options.bundle, cache::kBundleVersion,
                          format_byte_size(bytes), fmt::join(bundle.targets(), ", ")),
      .json = {{"file", *options.bundle},
               {"version", cache::kBundleVersion},
               {"bytes", bytes},
               {"targets", bundle.targets()},
               {"functions", Json::array()},
               {"custom_kernels", Json::array()}}};
  for (const StoredFunction& function : state.contents().index().functions) {
    describe_function(state, function, report);
  }
  for (const bundle::StoredKernel& kernel : state.contents().index().kernels) {
    describe_custom_kernel(state.contents(), kernel, report);
  }
  return report;
}

}  // namespace kiln::command
