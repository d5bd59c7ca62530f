#include "base/cpu_target.hpp"

namespace kiln {

std::optional<Target> cpu_target(std::string_view name) {
  if (name != "cpu") {
    return std::nullopt;
  }
  return Target{.name = "cpu", .cpu_model = "x86-64"};
}

}  // namespace kiln
