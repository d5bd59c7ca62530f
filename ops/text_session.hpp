// For Kiln's Python package, which traces a function by writing it out as program text. The library
// exports it, but it is no part of the API.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/export.h"

namespace kiln::detail {

/// Evaluates program text a step at a time, so that a tracer learns each value's type at once.
class KILN_API TextSession {
 public:
  TextSession();

  /// Runs the last `def` of `text`, whose parameters and variables stay defined for later steps.
  /// Describes what it returns in JSON: an integer or a bool as itself, a tuple as an array, and
  /// anything else as {"dtype": "f32", "shape": [4, "N"]}, with the "formula" of a dimension.
  std::string step(std::string_view text);

  /// The names of the functions that program text can call.
  static std::vector<std::string> operations();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::detail
