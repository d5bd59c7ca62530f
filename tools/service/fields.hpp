#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/http.hpp"

namespace kiln::service {

/// A request's named values, from its query and its form alike. Each is taken once, so that one
/// that is misspelt is left over, and can be refused.
class Fields {
 public:
  /// A body that is not a form is given the name `main`.
  Fields(std::vector<http::Field> fields, std::string_view main);

  std::vector<http::Field> take_all(std::string_view name);
  std::optional<http::Field> take(std::string_view name);
  http::Field take_required(std::string_view name);
  std::string take_text(std::string_view name);  ///< Empty if it is missing.
  bool take_flag(std::string_view name);

  /// The values of those called `prefix` and something, by that something.
  std::map<std::string, std::string> take_family(std::string_view prefix);

  void refuse_leftovers() const;

 private:
  std::vector<http::Field> fields_;
  std::vector<std::string> known_;  ///< The names that the route has asked for.
};

/// A name for an uploaded file that is safe in messages and holds no folder, or else `otherwise`.
std::string plain_file_name(std::string_view given, std::string_view otherwise);

/// Whether it has 1 to 200 letters, digits and `_.-`.
bool is_plain_name(std::string_view name);

}  // namespace kiln::service
