#include "tests/support/fixtures.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/dtype.hpp"
#include "ir/interpreter/interpreter.hpp"
#include "ir/interpreter/primitives.hpp"
#include "kiln/io.hpp"
#include "ops/program_text.hpp"

namespace kiln::test {
namespace {

/// Takes the next array from the file's one run of bytes.
HostArray take_array(const nlohmann::json& type, std::span<const std::byte>& rest) {
  HostArray array = HostArray::zeros(parse_dtype(type.at("dtype").get<std::string>()).value(),
                                     type.at("shape").get<Sizes>());
  if (type.value("stored", true)) {
    std::copy_n(rest.begin(), array.bytes.size(), array.bytes.begin());
    rest = rest.subspan(array.bytes.size());
  }
  return array;
}

double normwise_error(const HostArray& result, const HostArray& truth) {
  double error = 0;
  double norm = 0;
  for (std::int64_t offset = 0; offset < truth.size(); ++offset) {
    error = std::hypot(error, result.get(offset).to_double() - truth.get(offset).to_double());
    norm = std::hypot(norm, truth.get(offset).to_double());
  }
  return error / norm;
}

}  // namespace

std::string FixtureGroup::program() const {
  std::vector<std::string> parameters;
  for (const HostArray& argument : arguments) {
    const std::string shape = fmt::format("[{}]", fmt::join(argument.shape, ", "));
    parameters.push_back(fmt::format("{}: {}{}", argument_names[parameters.size()],
                                     dtype_name(argument.dtype), argument.rank() > 0 ? shape : ""));
  }
  std::vector<std::string> results;
  std::ranges::transform(cases, std::back_inserter(results), &FixtureCase::expression);
  return listed_program(comma_separated(parameters), results);
}

void FixtureGroup::check_accuracy(const Arrays& results) const {
  FixtureGroup wide = *this;
  for (HostArray& argument : wide.arguments) {
    const HostArray* operand = &argument;
    argument = ir::map_elements(ir::ElementOp::cast, f64, argument.shape, {&operand, 1});
  }
  const Arrays truths =
      ir::interpret(ops::parse_program(wide.program(), name), wide.arguments).outputs;
  for (std::size_t number = 0; number < cases.size(); ++number) {
    INFO(name, ": ", cases[number].expression);
    CHECK(results[number].dtype == cases[number].expected.dtype);
    REQUIRE(results[number].shape == cases[number].expected.shape);
    CHECK(normwise_error(results[number], truths[number]) <= 2 * cases[number].reference_error);
  }
}

std::string fixtures_folder() {
  // A test that was copied to another machine is run from the root of the repository.
  return std::filesystem::exists(KILN_FIXTURES) ? KILN_FIXTURES : "tests/fixtures";
}

std::vector<FixtureGroup> load_fixtures(const std::string& name) {
  const std::string folder = fixtures_folder();
  const NamedTensors file = load(fmt::format("{}/{}.safetensors", folder, name), Device("cpu"));
  const std::vector<std::byte> bytes = file["arrays"].to_bytes();
  std::span<const std::byte> rest = bytes;
  std::vector<FixtureGroup> groups;
  for (const nlohmann::json& stored : nlohmann::json::parse(file.metadata().at("groups"))) {
    FixtureGroup& group = groups.emplace_back(FixtureGroup{stored.at("name")});
    for (const nlohmann::json& argument : stored.at("arguments")) {
      group.argument_names.push_back(argument.at("name"));
      group.arguments.push_back(take_array(argument, rest));
    }
    for (const nlohmann::json& each : stored.at("cases")) {
      group.cases.push_back(
          {each.at("text"), each.at("check"), each.value("error", 0.0), take_array(each, rest)});
    }
  }
  return groups;
}

}  // namespace kiln::test
