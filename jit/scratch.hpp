#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace kiln::detail {

/// Uninitialised working memory for one call. It is on the stack for up to `kOnStack` elements.
template <class T, std::size_t kOnStack>
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Ends the life of whatever was taken before.
  std::span<T> take(std::size_t count) {
    if (count <= kOnStack) {
      return {stack_.data(), count};
    }
    heap_.resize(count);
    return heap_;
  }

 private:
  alignas(std::max_align_t) std::array<T, kOnStack> stack_;
  std::vector<T> heap_;
};

}  // namespace kiln::detail
