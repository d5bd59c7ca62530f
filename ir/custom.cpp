#include "ir/custom.hpp"

#include <fmt/format.h>

namespace kiln::ir {

bool ScalarCall::operator==(const ScalarCall& other) const {
  return *function == *other.function;
}

bool CustomCall::operator==(const CustomCall& other) const {
  const CustomLaunch& a = *launch;
  const CustomLaunch& b = *other.launch;
  return a.kernel->identity() == b.kernel->identity() && a.arguments == b.arguments &&
         a.results == b.results && a.sizes() == b.sizes();
}

Indices CustomLaunch::sizes() const {
  Indices all(blocks.begin(), blocks.end());
  all.insert(all.end(), threads.begin(), threads.end());
  all.push_back(shared_bytes);
  for (const Result& result : results) {
    all.insert(all.end(), result.shape.begin(), result.shape.end());
  }
  return all;
}

std::string fingerprint_of(const ScalarCall& call) {
  return fmt::format("function={:?}, source={:?}", call.function->name, call.function->text);
}

std::string fingerprint_of(const CustomCall& call) {
  const CustomLaunch& launch = *call.launch;
  std::vector<std::string> arguments;
  for (const auto& [kind, number, bytes] : launch.arguments) {
    if (kind == CustomLaunch::Argument::Kind::result) {
      const CustomLaunch::Result& result = launch.results[number];
      arguments.push_back(fmt::format(
          "result {} ({}, rank {}{})", number, dtype_name(result.dtype), result.shape.size(),
          result.initial ? fmt::format(", from operand {}", *result.initial) : ""));
    } else if (kind == CustomLaunch::Argument::Kind::operand) {
      arguments.push_back(fmt::format("operand {}", number));
    } else {
      const std::vector<std::uint8_t> values(bytes.begin(), bytes.end());
      arguments.push_back(fmt::format("bytes {:02x}", fmt::join(values, "")));
    }
  }
  return fmt::format(R"(kernel={:?}, source="{}", arguments="{}")", launch.kernel->name(),
                     launch.kernel->identity(), fmt::join(arguments, ", "));
}

}  // namespace kiln::ir
