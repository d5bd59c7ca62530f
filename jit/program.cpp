#include "jit/program.hpp"

#include <utility>

#include "ops/program_text.hpp"

namespace kiln::detail {

Program Program::parse(ProgramText text) {
  ir::Graph graph = ops::parse_program(text.text, text.file, text.function);
  return {.graph = std::move(graph), .origin = std::move(text)};
}

}  // namespace kiln::detail
