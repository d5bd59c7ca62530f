#include "tests/support/text.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "base/dtype.hpp"
#include "ir/interpreter/interpreter.hpp"
#include "ir/simplify.hpp"
#include "ir/text/printer.hpp"
#include "ir/verify.hpp"
#include "kiln/error.hpp"
#include "ops/program_text.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {

ir::Graph parsed(std::string_view text, std::string_view function) {
  ir::Graph graph = ops::parse_program(text, "test.kiln", function);
  verify(graph);
  return graph;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    CHECK_MESSAGE(error.kind() != ErrorKind::internal, std::string(error.what()));
    return error.what();
  }
  return "no error";
}

std::string error_of_text(std::string_view text) {
  return error_of([&] { parsed(text); });
}

std::string results_of(std::string_view text) {
  std::string shown;
  for (const HostArray& result : interpret(parsed(text), {}).outputs) {
    shown += fmt::format("{}{}[{}]", shown.empty() ? "" : "; ", dtype_name(result.dtype),
                         fmt::join(result.shape, ", "));
    for (std::int64_t offset = 0; offset < result.size(); ++offset) {
      const Scalar value = result.get(offset);
      shown += is_float(value.dtype) ? fmt::format(" {:.7g}", value.to_double())
                                     : fmt::format(" {}", value.to_integer());
    }
  }
  return shown;
}

void check_round_trip(const ir::Graph& graph) {
  const std::string text = print_program(graph);
  const ir::Graph again = parsed(text);
  CHECK_MESSAGE(same_graph(graph, again), text);
  CHECK(print_program(again) == text);
}

void check_types(std::string_view parameters, Cases cases) {
  for (const auto& [expression, expected] : cases) {
    const std::string text = one_line_program(parameters, expression);
    INFO(text);
    std::vector<std::string> types;
    const std::string error = error_of([&] {
      const ir::Graph graph = parsed(text);
      for (const ir::NodePtr& output : graph.outputs) {
        types.push_back(type_of(*output));
      }
      check_round_trip(graph);
    });
    CHECK(error == "no error");
    CHECK(comma_separated(types) == std::string(expected));
  }
}

void check_values(Cases cases) {
  for (const auto& [expression, expected] : cases) {
    const std::string text = one_line_program("", expression);
    INFO(text);
    std::string results;
    CHECK(error_of([&] { results = results_of(text); }) == "no error");
    CHECK(results == std::string(expected));
  }
}

void check_errors(std::string_view parameters, Cases cases) {
  for (const auto& [expression, words] : cases) {
    const std::string error = error_of_text(one_line_program(parameters, expression));
    const std::string first_line = error.substr(0, error.find('\n'));
    INFO(std::string(expression), " gives ", error);
    CHECK(error.starts_with("test.kiln:2:"));
    CHECK(first_line.find(words) != std::string::npos);
  }
}

}  // namespace kiln::test
