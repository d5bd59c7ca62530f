// A seeded generator of programs, with arguments to run them on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/program.hpp"

namespace kiln::test {

struct RandomProgram {
  struct Call {
    Arrays inputs;
    RunOptions options;
  };

  std::string text;
  bool fuse = true;
  /// Several if it has named dimensions, so that a variant meets sizes it was not made for.
  std::vector<Call> calls;
};

enum class Style : std::uint8_t {
  plain,    ///< A few lines, on up to 400,000 elements and mostly far fewer.
  tangled,  ///< Dozens of lines that share their values, on small tensors: a test of fusion.
  large,    ///< Millions of elements, which fill a GPU and so get other schedules.
};

/// The same seed gives the same program on every machine.
RandomProgram random_program(std::uint64_t seed, Style style);

}  // namespace kiln::test
