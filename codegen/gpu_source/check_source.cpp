#include "codegen/gpu_source/check_source.hpp"

#include <fmt/core.h>

#include "base/fault.hpp"
#include "embedded/prelude.hpp"
#include "ir/custom.hpp"

namespace kiln::codegen {
namespace {

std::string fault_reporting_source(std::string_view label) {
  return fmt::format("#define KILN_KERNEL_LABEL {}\n#define KILN_FAULT_RECORD_BYTES {}\n{}\n",
                     string_literal(label), sizeof(FaultRecord), embedded::prelude_report);
}

}  // namespace

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const bool is_plain =
        letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?';
    literal += is_plain ? std::string(1, letter)
                        : fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  }
  return literal + '"';
}

std::string line_chosen_by(std::string_view which, std::string_view lines) {
  std::string expression;
  int number = 0;
  for (auto end = lines.find('\n'); end != std::string_view::npos; end = lines.find('\n')) {
    expression +=
        fmt::format("{} == {} ? {} : ", which, number++, string_literal(lines.substr(0, end)));
    lines.remove_prefix(end + 1);
  }
  return expression + string_literal(lines);
}

std::string user_checks_source(const Checks& checks, std::string_view label) {
  return fmt::format(
      "#define KILN_CHECK_BOUNDS {:d}\n#define KILN_CHECK_OVERFLOW {:d}\n"
      "#define KILN_CHECK_ASSERTIONS {:d}\n#define KILN_CHECK_PRINTING {:d}\n{}{}\n{}\n",
      checks.bounds, checks.overflow, checks.assertions, checks.printing,
      checks.any() ? fault_reporting_source(label) : "", embedded::prelude_checks,
      embedded::prelude_checked_integer);
}

std::string checks_and_functions(const Kernel& kernel) {
  if (kernel.functions.empty()) {
    return kernel.checks.any() ? fault_reporting_source(kernel.label) : "";
  }
  std::string text = user_checks_source(kernel.checks, kernel.label);
  for (std::size_t number = 0; number < kernel.functions.size(); ++number) {
    const ir::ScalarSource& function = *kernel.functions[number];
    text += fmt::format("namespace scalar_function_{} {{\n#line 1 {}\n{}\n\n}}\n#line 1 \"{}\"\n",
                        number, string_literal(function.file), function.text, kernel.name);
  }
  return text;
}

}  // namespace kiln::codegen
