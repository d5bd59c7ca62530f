// The random choices from which programs are made.
#pragma once

#include "tests/conformance/program_draft.hpp"
#include "tests/conformance/random_program.hpp"

namespace kiln::test {

std::string_view any_dtype(Random& random);
std::int64_t any_size(Random& random, Style style);

/// An expression of the draft's values, and of parameters that it adds. It may well be invalid.
std::string guess_line(ProgramDraft& draft, Random& random, Style style);

}  // namespace kiln::test
