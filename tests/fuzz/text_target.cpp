// `.kiln` text, from its characters to a graph.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "ir/text/printer.hpp"
#include "ir/verify.hpp"
#include "ops/program_text.hpp"
#include "runtime/io/safetensors.hpp"
#include "tests/fuzz/helpers.hpp"
#include "tests/fuzz/targets.hpp"

namespace kiln::fuzz {
namespace {

/// What is accepted must be a valid graph, and must print as text that is accepted too.
void parse_text(std::string_view input) {
  const ir::Graph graph = ops::parse_program(input, "input.kiln");
  ir::requirements(graph);
  try {
    ir::verify(graph);
    ops::parse_program(ir::print_program(graph), "printed.kiln");
  } catch (const Error& error) {
    internal_error(error.what());
  }
}

/// A program for each expression of a fixture.
void add_fixture_programs(std::string_view name, Inputs& programs) {
  const std::string path = fmt::format("tests/fixtures/{}.safetensors", name);
  const io::SafetensorsFile file(path, source_file(path));
  for (const nlohmann::json& group : nlohmann::json::parse(file.metadata().at("groups"))) {
    std::vector<std::string> parameters;
    for (const nlohmann::json& argument : group.at("arguments")) {
      const nlohmann::json& shape = argument.at("shape");
      parameters.push_back(fmt::format("{}: {}{}", argument.at("name").get<std::string>(),
                                       argument.at("dtype").get<std::string>(),
                                       shape.empty() ? "" : shape.dump()));
    }
    for (const nlohmann::json& each : group.at("cases")) {
      programs.push_back(fmt::format("def f({}):\n    return {}\n", fmt::join(parameters, ", "),
                                     each.at("text").get<std::string>()));
    }
  }
}

/// The mutator takes its words from the seeds, so this comment lets it call every operation.
std::string program_naming_every_operation() {
  std::string program = "def f(x: f32[N]): return x  #";
  for (const ir::text::Operation& operation : ops::text_library().operations) {
    program += fmt::format(" {} {}", operation.name, operation.parameters);
  }
  return program;
}

Inputs text_seeds() {
  Inputs programs = source_files("examples", ".kiln");
  for (const std::string_view folder : {"bench/programs", "tests/fuzz/programs"}) {
    for (const std::string& program : source_files(folder, ".kiln")) {
      programs.push_back(program);
      programs.push_back(ir::print_program(ops::parse_program(program, "seed.kiln")));
    }
  }
  programs.push_back(program_naming_every_operation());
  for (const std::string_view name : {"operations", "attention", "convolution"}) {
    add_fixture_programs(name, programs);
  }
  programs.emplace_back(
      "\xef\xbb\xbfK = 0x10\r\ndef g(x, n=2): return x[..., ::-n, None], [[1, 2], [3, 4]]\n"
      "def f(x: f32[N, M], k=K) -> f32:\n\ta, b = g(x, n=3)  # Both.\n\ta += len(x) % k\n"
      "\treturn a.reshape(a.shape[:-1] + (-1,) * 1)[1:min(N, 4), :M // 2].T.sum()\n");
  return programs;
}

}  // namespace

const FuzzTarget kText = {"text", parse_text, text_seeds};

}  // namespace kiln::fuzz
