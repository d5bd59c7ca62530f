#include "codegen/gpu_source/writer.hpp"

#include <array>

#include "embedded/prelude.hpp"

namespace kiln::codegen::gpu {

void Writer::start_line() {
  body_.append(2 * depth_, ' ');
}

void Writer::plain_line(std::string_view text) {
  start_line();
  body_.append(text).push_back('\n');
}

void Writer::close(std::string_view brace) {
  --depth_;
  plain_line(brace);
}

std::string Writer::fresh_name() {
  return std::to_string(names_++).insert(0, 1, 'v');
}

std::string Writer::define(std::string_view type, std::string_view expression) {
  std::string name = fresh_name();
  start_line();
  body_.append("const ").append(type).append(" ").append(name);
  body_.append(" = ").append(expression).append(";\n");
  return name;
}

std::string Writer::finish(std::string_view comment, std::string_view signature) const {
  // In the order of the enumeration.
  const std::array<std::string_view, kSectionCount> sections = {
      embedded::prelude_masked_load, embedded::prelude_unaligned_load,
      embedded::prelude_bf16,        embedded::prelude_f16,
      embedded::prelude_extrema,     embedded::prelude_approximate,
      embedded::prelude_cluster,     embedded::prelude_overlap,
      embedded::prelude_atomic,      embedded::prelude_fault};
  std::string source = fmt::format("// {}\n\n{}\n", comment, embedded::prelude_core);
  for (std::size_t number = 0; number < kSectionCount; ++number) {
    if (sections_[number]) {
      source.append(sections[number]).push_back('\n');
    }
  }
  source.append(signature).append(" {\n").append(body_).append("}\n");
  return source;
}

}  // namespace kiln::codegen::gpu
