// Each of these adds the launches that compute a body on a GPU.
#pragma once

#include <optional>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

void schedule_for_gpu(ProgramBuilder& program, Body body);

namespace gpu {

inline constexpr int kBlockThreads = 256;
/// Across an axis shorter than this, a thread's scattered accesses share their cache lines with its
/// neighbours'.
inline constexpr int kShortestTiledAxis = 16;

/// The lanes that make the narrowest stream's accesses 16 bytes, if the widest's stay within 32.
int vector_lanes(const Body& body);

/// If all that the body reads across its order of writing is a few interleaved values, such as a
/// pixel's colours: their axis. A map then parts them in registers.
std::optional<std::size_t> interleaved_axis(ProgramBuilder& program, const Body& body);

void schedule_map(ProgramBuilder& program, Body body);

/// Does nothing, and says so, unless the body reads memory across the order in which it writes.
bool try_schedule_transpose(ProgramBuilder& program, const Body& body);

void schedule_reduce(ProgramBuilder& program, Body body);
void schedule_scan(ProgramBuilder& program, Body body);

}  // namespace gpu
}  // namespace kiln::codegen
