#include "jit/program.hpp"

#include <utility>

#include "cache/bundle_file.hpp"
#include "ops/program_text.hpp"

namespace kiln::detail {

Program Program::parse(ProgramText text) {
  cache::check_is_not_bundle(text.text, text.file);
  ir::Graph graph = ops::parse_program(text.text, text.file, text.function);
  return {.graph = std::move(graph), .origin = std::move(text)};
}

}  // namespace kiln::detail
