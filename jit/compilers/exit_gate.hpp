#pragma once

#include <atomic>
#include <string_view>

#include "base/fork.hpp"

namespace kiln::detail {

/// A vendor's compiler crashes if it runs once `exit` has destroyed its static objects, as it may
/// for a detached thread or a destructor of the host's. So `exit` first waits for the compiles that
/// are under way, and later ones throw. A gate must never be destroyed.
class ExitGate {
 public:
  /// Held for the length of a compile.
  class Pass {
   public:
    explicit Pass(ExitGate& gate);
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

   private:
    ExitGate& gate_;
  };

  explicit ExitGate(std::string_view compiler) : compiler_(compiler) {}

  /// Call it once the library is loaded: `exit` undoes things in the opposite order.
  void close_at_exit();

 private:
  void close();

  std::string_view compiler_;
  ForkWatch made_in_;
  std::atomic<int> passes_ = 0;
  std::atomic<bool> has_compiled_ = false;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace kiln::detail
