// Running a program under the schedules that a tuner may choose for it.
#pragma once

#include <cstdint>
#include <optional>

#include "tests/support/program.hpp"

namespace kiln::test {

/// The HSA double runs its kernels on the emulator too.
bool is_emulated();
bool is_real_gpu();

/// sm_80, if the device is a newer NVIDIA card. It runs that target's PTX, which is the only check
/// of its instructions on such a card.
std::optional<Target> older_target();

/// Checks the default and others, up to `most` in all. The emulator is slow, and so takes one of
/// the likeliest, unless KILN_MATMUL_SHAPES is set.
void check_schedules(const Program& program, const Arrays& inputs, const RunOptions& options = {},
                     std::size_t most = SIZE_MAX);

/// A call whose arguments are dense and aligned.
codegen::Call dense_call(const ir::Graph& graph, const Dimensions& dimensions);

}  // namespace kiln::test
