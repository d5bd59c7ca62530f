// A checked kernel needs the address of its stream's fault record, so it gets one more parameter.
#pragma once

#include <string>
#include <string_view>

#include "jit/custom/image.hpp"

namespace kiln::custom {

/// Gives each `__global__` function the record as its first parameter, and has it note the address
/// where any device function can find it. Lines keep their numbers.
std::string adapt_for_checks(std::string_view source);

/// Takes that parameter off those of `image` again. Throws if the kernel did not get it.
void hide_fault_record(Image& image);

}  // namespace kiln::custom
