#pragma once

#include "codegen/sort/sorter.hpp"

namespace kiln::codegen::sort {

/// If `task`, which reads the body's keys, keeps a small part of long rows: adds launches that drop
/// most of what it can't keep, and returns the task that is left. Otherwise returns `task`.
Task narrowed(ProgramBuilder& program, const Body& body, const EntryFormat& format, Task task);

}  // namespace kiln::codegen::sort
