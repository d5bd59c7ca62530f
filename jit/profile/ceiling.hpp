#pragma once

#include <optional>

#include "kiln/dtype.hpp"
#include "kiln/profile.hpp"
#include "runtime/device.hpp"

namespace kiln::profiling {

/// For matrix products of `multiplies`, or else for ordinary f32 arithmetic. An emulator has none.
Ceiling ceiling_of(runtime::Device& device, std::optional<DType> multiplies);

/// Whether this thread is measuring a ceiling, which no profile should show.
bool is_measuring_ceiling();

}  // namespace kiln::profiling
