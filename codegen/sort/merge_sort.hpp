#pragma once

#include "codegen/sort/sorter.hpp"

namespace kiln::codegen::sort {

/// Adds the launches that do `task`, for rows of any length.
void merge_sort(ProgramBuilder& program, const Body& body, const EntryFormat& format,
                const Task& task);

}  // namespace kiln::codegen::sort
