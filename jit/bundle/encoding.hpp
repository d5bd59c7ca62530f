// A bundle's tables and plans as JSON text, by the names in schema.hpp.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace kiln::bundle {

/// Stored text can't be used. Whoever catches it knows the file's name.
class Unreadable : public std::runtime_error {
 public:
  enum class Cause : bool { damaged, newer };

  explicit Unreadable(const std::string& what, Cause cause = Cause::damaged)
      : std::runtime_error(what), cause_(cause) {}

  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// For the types that make up a whole part or line, which encoding.cpp lists.
template <class T>
std::string encode(const T& value);

/// Checks types and the form of formulas, but no index.
template <class T>
T decode(std::string_view text);

}  // namespace kiln::bundle
