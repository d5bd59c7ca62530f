#include "tests/support/allocations/count.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace {

thread_local std::int64_t allocations_so_far = 0;
thread_local bool (*allocation_is_excused)() = nullptr;

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  if (allocation_is_excused == nullptr || !allocation_is_excused()) {
    ++allocations_so_far;
  }
  void* memory = std::malloc(std::max<std::size_t>(bytes, 1));
  return memory != nullptr ? memory : throw std::bad_alloc();
}

// AddressSanitizer's own would not go through the one above, and could not be freed by those below.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace kiln::test {

std::int64_t allocations_of(const std::function<void()>& action, bool (*is_excused)()) {
  const std::int64_t before = allocations_so_far;
  allocation_is_excused = is_excused;
  action();
  allocation_is_excused = nullptr;
  return allocations_so_far - before;
}

}  // namespace kiln::test
