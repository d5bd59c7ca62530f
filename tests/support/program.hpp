// Running program text on the device under test, and holding it against the interpreter.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/lower.hpp"
#include "ir/graph.hpp"
#include "kiln/jit.hpp"
#include "tests/support/device.hpp"

namespace kiln::test {

using Arrays = std::vector<HostArray>;
using Dimensions = std::map<std::string, std::int64_t>;

/// `def f(PARAMETERS): return RESULTS`.
std::string one_line_program(std::string_view parameters, std::string_view results);

/// The same with one result a line, called `r0`, `r1` and so on, so that a failure is easy to
/// place.
std::string listed_program(std::string_view parameters, const std::vector<std::string>& results);

/// The value of `size`, given the named dimensions'.
std::int64_t size_of(const ir::Index& size, const Dimensions& dimensions);
Sizes shape_of(const ir::Node& node, const Dimensions& dimensions);

/// Random arguments for `graph`.
Arrays draw_inputs(const ir::Graph& graph, Random& random, const Dimensions& dimensions,
                   Values values);

struct RunOptions {
  /// Of each argument in turn. The last one named serves for the rest.
  std::vector<Arrangement> arguments = {Arrangement::dense};
  /// Dense or misaligned.
  Arrangement results = Arrangement::dense;
  /// The results that are given an argument's memory.
  std::vector<JitOptions::InPlace> in_place;
  /// Passes arguments of rank 0 as numbers, not as tensors.
  bool by_value = false;
  /// Runs the variant that serves every size, not the one that is chosen for these.
  bool any_size = false;
  /// Compiles for this target, whose code the device must be able to run, and not for its own.
  std::optional<Target> target;
  /// The schedule to take for each of Program::choices, in place of the default.
  std::vector<std::string> chosen;
};

/// What the code generator is told of a run.
codegen::Call call_of(const ir::Graph& graph, const Arrays& inputs, const RunOptions& options);

/// The same for people, a line for each argument.
std::string describe_call(const Arrays& inputs, const RunOptions& options);

/// What one launch gave.
struct Outcome {
  Arrays inputs;  ///< As the device saw them.
  Arrays results;
  std::int64_t launches = 0;
  /// The message of the fault that the next synchronisation raised, if any.
  std::string fault;
  /// What is wrong, a line each. It is empty if nothing is.
  std::string problems;
  std::int64_t elements = 0;
  std::int64_t undetermined = 0;
};

class Program {
 public:
  explicit Program(std::string text, const JitOptions& options = {});
  Program(std::string_view parameters, std::string_view results, const JitOptions& options = {})
      : Program(one_line_program(parameters, results), options) {}

  const std::string& text() const { return text_; }
  const ir::Graph& graph() const { return graph_; }
  const Function& function() const { return function_; }

  /// New random arguments at each call.
  Arrays draw(const Dimensions& dimensions = {}, Values values = Values::ordinary);

  /// Runs into poisoned results. Its problems are any write outside them, and any difference from
  /// the interpreter. It asserts nothing, and so may be called from any thread.
  Outcome run(const Arrays& inputs, const RunOptions& options = {}) const;

  /// Asserts that a run has no problem, and that the comparison could decide nearly every element.
  Outcome check(const Arrays& inputs, const RunOptions& options = {}) const;
  Outcome check_random(const Dimensions& dimensions = {}, Values values = Values::ordinary,
                       const RunOptions& options = {}) {
    return check(draw(dimensions, values), options);
  }

  /// Asserts that, too, and that the results are exactly `expected`.
  Outcome expect(const Arrays& inputs, const Arrays& expected,
                 const RunOptions& options = {}) const;

  /// As `run`, but the interpreter is not asked.
  Outcome launch(const Arrays& inputs, const RunOptions& options) const;

  /// The schedules that a run can be given.
  std::vector<codegen::Choice> choices(const Arrays& inputs, const RunOptions& options) const;

 private:
  codegen::Program lowered(const codegen::Call& call, const RunOptions& options) const;

  std::string text_;
  JitOptions options_;
  ir::Graph graph_;
  Function function_;
  Random random_{1};
};

/// Asserts that the arrays are the same bit for bit, but for the payload of NaN.
void check_identical(const Arrays& expected, const Arrays& actual);

/// "a, b, c".
std::string comma_separated(const std::vector<std::string>& items);

/// Adds `pattern` once for each of the space-separated `words`, with the word in place of "{}".
void add_each(std::vector<std::string>& items, std::string_view pattern, std::string_view words);

}  // namespace kiln::test
