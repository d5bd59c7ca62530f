// AddressSanitizer must be told when a thread moves to another stack. Without it, these do nothing.
#pragma once

#include <cstddef>
#include <span>

#include "base/sanitizers.hpp"

#if KILN_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace kiln::runtime::emu {

using StackBytes = std::span<const std::byte>;

/// Comes just before a jump. `saved` is null if the stack that is left will never be resumed.
inline void leave_stack([[maybe_unused]] void** saved, [[maybe_unused]] StackBytes destination) {
#if KILN_ADDRESS_SANITIZER
  __sanitizer_start_switch_fiber(saved, destination.data(), destination.size());
#endif
}

/// Comes just after one, and gives the stack that was left. `saved` is null on a new stack.
[[gnu::no_sanitize_address]] inline StackBytes enter_stack([[maybe_unused]] void* saved) {
  const void* bottom = nullptr;
  std::size_t size = 0;
#if KILN_ADDRESS_SANITIZER
  __sanitizer_finish_switch_fiber(saved, &bottom, &size);
#endif
  return {static_cast<const std::byte*>(bottom), size};
}

/// Forgets the frames that were abandoned on `stack`.
inline void clear_stack([[maybe_unused]] StackBytes stack) {
#if KILN_ADDRESS_SANITIZER
  __asan_unpoison_memory_region(stack.data(), stack.size());
#endif
}

}  // namespace kiln::runtime::emu
