// NumPy's and PyTorch's answers, as tests/fixtures/generate.py stores them.
#pragma once

#include <string>
#include <vector>

#include "tests/support/program.hpp"

namespace kiln::test {

/// One expression of a group's arguments.
struct FixtureCase {
  std::string expression;
  /// "exact", "ulps", "composed" or "normwise": how Kiln's result is held against the reference's.
  std::string check;
  /// For "normwise": the reference's error, against its own result in f64.
  double reference_error = 0;
  /// For "normwise", only the dtype and shape.
  HostArray expected;
};

struct FixtureGroup {
  std::string name;
  std::vector<std::string> argument_names;
  Arrays arguments;
  std::vector<FixtureCase> cases;

  /// The text of a program of these arguments, with one result a case.
  std::string program() const;

  /// Asserts that the normwise error of each result, against the program interpreted in f64, is
  /// within twice the reference's.
  void check_accuracy(const Arrays& results) const;
};

std::string fixtures_folder();

/// The groups of tests/fixtures/NAME.safetensors.
std::vector<FixtureGroup> load_fixtures(const std::string& name);

}  // namespace kiln::test
