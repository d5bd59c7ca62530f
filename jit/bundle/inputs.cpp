#include "jit/bundle/inputs.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "cache/bundle_file.hpp"
#include "ir/text/printer.hpp"
#include "ir/verify.hpp"
#include "jit/bundle/targets.hpp"
#include "jit/bundle/usage.hpp"
#include "jit/custom/image.hpp"
#include "jit/function_state.hpp"
#include "jit/variants/sizes.hpp"
#include "ops/program_text.hpp"

namespace kiln::bundle {
namespace {

StoredFunction signature_of(const ir::Graph& graph, const SizeRanges& ranges) {
  const codegen::Symbols symbols = detail::dimensions_of(graph);
  const auto tensor_of = [&](const ir::Node& node, const std::string& name) {
    StoredFunction::Tensor tensor = {name, node.dtype};
    for (const ir::Index& size : node.shape) {
      tensor.shape.push_back(symbols.formula(size));
    }
    return tensor;
  };
  StoredFunction function = {.name = graph.name};
  for (const plan::Symbol& symbol : symbols.declared()) {
    function.dimensions.push_back({symbol.name});
    if (const auto range = ranges.find(symbol.name); range != ranges.end()) {
      function.dimensions.back() = {symbol.name, range->second.min, range->second.max};
    }
  }
  for (const ir::NodePtr& input : graph.inputs) {
    function.parameters.push_back(tensor_of(*input, input->as<ir::Input>()->name));
  }
  for (const ir::NodePtr& output : graph.outputs) {
    function.results.push_back(tensor_of(*output, ""));
  }
  for (const ir::Requirement& requirement : ir::requirements(graph)) {
    function.requirements.push_back(
        {symbols.formula(requirement.non_negative), requirement.message});
  }
  return function;
}

class InputReader {
 public:
  explicit InputReader(const BundleOptions& options) : options_(options) {}

  void read(const BundleInput& input) {
    const std::filesystem::path extension = std::filesystem::path(input.file_name).extension();
    if (input.traced) {
      read_traced(input);
    } else if (extension == ".kuse") {
      read_usage(input);
    } else if (extension == ".cu" || extension == ".hip") {
      read_kernels(input, extension == ".hip");
    } else if (extension == ".json") {
      read_tuning(input);
    } else {
      read_programs(input);
    }
  }

  Inputs finish() && {
    settle_kernels();
    if (inputs_.programs.empty() && inputs_.kernels.empty()) {
      fail(ErrorKind::argument, "a bundle needs a program, a kernel or a record of usage");
    }
    settle_names();
    check_dimensions();
    settle_targets();
    return std::move(inputs_);
  }

 private:
  /// A program that comes up again is the same one.
  ProgramInput& add(const std::string& digest, bool fast_math, bool fuse, const auto& make_graph) {
    const auto [entry, is_new] =
        numbers_.try_emplace({digest, fast_math, fuse}, inputs_.programs.size());
    if (is_new) {
      ir::Graph graph = make_graph();
      StoredFunction function = signature_of(graph, options_.dimensions);
      function.graph_digest = digest;
      function.fast_math = fast_math;
      function.fuse = fuse;
      inputs_.programs.push_back({std::move(function), std::move(graph)});
    }
    return inputs_.programs[entry->second];
  }

  void read_programs(const BundleInput& input) {
    cache::check_is_not_bundle(input.text, input.file_name);
    const std::vector<std::string> names =
        input.function.empty() ? ops::runnable_functions(input.text, input.file_name)
                               : std::vector{input.function};
    for (const std::string& name : names) {
      ir::Graph graph = ops::parse_program(input.text, input.file_name, name);
      const std::string digest = digest_of(ir::print_program(graph));
      const auto& [first_digest, first_file] =
          stated_.try_emplace(graph.name, digest, input.file_name).first->second;
      if (first_digest != digest) {
        fail(ErrorKind::argument, "{} and {} both define {}; choose with FILE:FUNCTION", first_file,
             input.file_name, graph.name);
      }
      ProgramInput& program =
          add(digest, options_.fast_math, true, [&] { return std::move(graph); });
      program.is_stated = true;
      program.function.text_digest = digest_of(input.text);
    }
  }

  void read_traced(const BundleInput& input) {
    const auto blueprint = detail::JitAccess::state(*input.traced).blueprint(input.arguments, {});
    const codegen::LowerOptions& own = blueprint.request.options;
    if (input.function.empty() || own.checks.any() || blueprint.program->bundled) {
      fail(ErrorKind::argument,
           "a traced function needs a name to be bundled, and can't have checks or be from a "
           "bundle");
    }
    const ir::Graph& graph = blueprint.program->graph;
    const std::string digest = digest_of(ir::print_program(graph));
    if (!stated_.try_emplace(input.function, digest, "a traced function").second) {
      fail(ErrorKind::argument, "two of the bundle's programs are called {}", input.function);
    }
    ProgramInput& program = add(digest, own.fast_math, own.fuse, [&] { return graph; });
    if (program.is_stated) {
      fail(ErrorKind::argument, "{} and {} are the same program", program.function.name,
           input.function);
    }
    program.is_stated = true;
    program.is_traced = true;
    program.function.name = input.function;
    program.recorded.push_back(blueprint.request.call);
  }

  void read_usage(const BundleInput& input) {
    for (const Usage& usage : parse_usage(input.text, input.file_name)) {
      (usage.kernel ? recorded_kernel_targets_ : recorded_targets_).insert(usage.target);
      if (usage.kernel) {
        if (usage.kernel->name.empty()) {
          fail(ErrorKind::io, "{}: a kernel has no name", input.file_name);
        }
        recorded_kernels_.emplace(usage.kernel->fingerprint().hex(), *usage.kernel);
        continue;
      }
      ProgramInput& program = add(digest_of(usage.program), usage.fast_math, usage.fuse, [&] {
        return ops::parse_program(usage.program, input.file_name);
      });
      program.recorded.push_back(call_of(usage, program.graph, input.file_name));
    }
  }

  void read_kernels(const BundleInput& input, bool is_hip) {
    KernelOptions options = input.kernel;
    options.fast_math |= options_.fast_math;
    if (options.checks.any()) {
      fail(ErrorKind::argument, "{}: a bundle can't hold a checked kernel", input.file_name);
    }
    const custom::Source whole = custom::gather_source(input.text, input.file_name, options);
    std::vector<std::string> names = custom::plain_kernels(whole);
    if (!input.function.empty() || !options.template_arguments.empty() || names.empty()) {
      names = {input.function};
    }
    for (const std::string& name : names) {
      const custom::Source source = custom::choose_kernel(whole, name, options.template_arguments);
      const custom::Source& first =
          stated_kernels_.try_emplace({source.name, is_hip}, source).first->second;
      if (first.fingerprint() != source.fingerprint()) {
        fail(ErrorKind::argument, "{} and {} both define {}; choose with FILE:KERNEL", first.path,
             input.file_name, source.name);
      }
    }
  }

  void settle_kernels() {
    std::map<std::string, KernelInput> kernels;
    for (const auto& [key, source] : stated_kernels_) {
      const auto [entry, is_new] =
          kernels.try_emplace(source.name, KernelInput{source.name, source});
      if (!is_new) {
        entry->second.for_amd = source;
      }
      recorded_kernels_.erase(source.fingerprint().hex());
    }
    for (const auto& [digest, source] : recorded_kernels_) {
      const std::string name = kernels.contains(source.name)
                                   ? fmt::format("{}_{:.12}", source.name, digest)
                                   : source.name;
      kernels.emplace(name, KernelInput{name, source});
    }
    for (auto& [name, kernel] : kernels) {
      inputs_.kernels.push_back(std::move(kernel));
    }
  }

  void read_tuning(const BundleInput& input) {
    try {
      detail::TuningRecord record = detail::parse_tuning_record(input.text);
      const std::string key = record.subject.default_source;
      inputs_.tunings.try_emplace(key, std::move(record));
    } catch (const std::exception& error) {
      fail(ErrorKind::io, "{}: not a tuning result: {}", input.file_name, error.what());
    }
  }

  // Lambdas all have one name, so those that were only recorded give way.
  void settle_names() {
    std::map<std::string, int> counts;
    for (const ProgramInput& program : inputs_.programs) {
      ++counts[program.function.name];
    }
    for (ProgramInput& program : inputs_.programs) {
      StoredFunction& function = program.function;
      if (!program.is_stated && counts[function.name] > 1) {
        function.name +=
            fmt::format("_{:.12}{}{}", function.graph_digest, function.fast_math ? "_fast" : "",
                        function.fuse ? "" : "_unfused");
      }
    }
    std::ranges::sort(inputs_.programs, {},
                      [](const ProgramInput& program) { return program.function.name; });
  }

  void check_dimensions() const {
    detail::check_ranges(options_.dimensions);
    SizeRanges unused = options_.dimensions;
    for (const ProgramInput& program : inputs_.programs) {
      for (const StoredFunction::Dimension& dimension : program.function.dimensions) {
        unused.erase(dimension.name);
      }
    }
    if (!unused.empty()) {
      fail(ErrorKind::argument, "no program has a dimension '{}'", unused.begin()->first);
    }
  }

  // A CPU's custom kernels are the emulator's, which is no reason to compile programs for that.
  std::vector<std::string> recorded_targets() const {
    std::set<std::string> all = recorded_kernel_targets_;
    for (const std::string& name : recorded_targets_) {
      all.erase(stored_name(custom::kernel_target(parse_bundle_target(name))));
    }
    all.insert(recorded_targets_.begin(), recorded_targets_.end());
    return {all.begin(), all.end()};
  }

  void settle_targets() {
    std::map<std::string, Target> targets;
    for (const std::string& name :
         options_.targets.empty() ? recorded_targets() : options_.targets) {
      const Target target = parse_bundle_target(name);
      targets.emplace(stored_name(target), target);
    }
    if (targets.empty()) {
      fail(ErrorKind::argument, "a bundle needs a target, such as sm_90a, gfx942 or cpu");
    }
    for (auto& [name, target] : targets) {
      // Schedules were timed on one card, so plan for its size rather than a typical one's.
      for (const auto& [key, tuning] : inputs_.tunings) {
        if (tuning.target == target.name && tuning.processors > 0 && !target.emulated) {
          target.processors = tuning.processors;
          break;
        }
      }
      inputs_.targets.push_back(target);
    }
  }

  const BundleOptions& options_;
  Inputs inputs_;
  std::map<std::tuple<std::string, bool, bool>, std::size_t> numbers_;
  std::map<std::string, std::pair<std::string, std::string>> stated_;      ///< Its digest and file.
  std::map<std::pair<std::string, bool>, custom::Source> stated_kernels_;  ///< True for `.hip`.
  std::map<std::string, custom::Source> recorded_kernels_;                 ///< By digest.
  std::set<std::string> recorded_targets_;
  std::set<std::string> recorded_kernel_targets_;
};

}  // namespace

Inputs read_inputs(std::span<const BundleInput> inputs, const BundleOptions& options) {
  InputReader reader(options);
  for (const BundleInput& input : inputs) {
    reader.read(input);
  }
  return std::move(reader).finish();
}

}  // namespace kiln::bundle
