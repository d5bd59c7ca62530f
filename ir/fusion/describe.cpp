#include <fmt/format.h>

#include <map>

#include "ir/custom.hpp"
#include "ir/fusion/fusion.hpp"

namespace kiln::ir {

std::string describe(const Group& group) {
  std::map<std::string_view, int> counts;
  for (const Node* member : group.members) {
    if (const auto* scalar = member->as<ScalarCall>()) {
      ++counts[scalar->function->name];
    } else if (const auto* custom = member->as<CustomCall>()) {
      ++counts[custom->launch->kernel->name()];
    } else if (!member->is_view() && !member->is<Constant>()) {
      ++counts[name_of(*member)];
    }
  }
  std::vector<std::string> operations;
  for (const auto& [name, count] : counts) {
    operations.push_back(count == 1 ? std::string(name) : fmt::format("{} x{}", name, count));
  }
  if (operations.empty()) {
    operations.emplace_back("a copy");
  }
  std::vector<std::string> results;
  for (const Group::Write& write : group.writes) {
    results.push_back(type_of(*write.into));
  }
  return fmt::format("{} -> {}", fmt::join(operations, ", "), fmt::join(results, ", "));
}

}  // namespace kiln::ir
