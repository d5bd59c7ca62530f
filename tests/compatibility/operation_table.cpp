// Prints the operations of program text for surface.py, a line each: the name, then the parameters.
#include <fmt/format.h>

#include "ops/program_text.hpp"

int main() {
  for (const kiln::ir::text::Operation& operation : kiln::ops::text_library().operations) {
    fmt::print("{} {}\n", operation.name, operation.parameters);
  }
}
