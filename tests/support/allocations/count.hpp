// Counts allocations. A program that links kiln_test_allocations has its operator new replaced.
#pragma once

#include <cstdint>
#include <functional>

namespace kiln::test {

/// How often `action` calls operator new on this thread. `is_excused` is asked inside each call.
std::int64_t allocations_of(const std::function<void()>& action, bool (*is_excused)() = nullptr);

}  // namespace kiln::test
