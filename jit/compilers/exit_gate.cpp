#include "jit/compilers/exit_gate.hpp"

#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/error.hpp"

namespace kiln::detail {

ExitGate::Pass::Pass(ExitGate& gate) : gate_(gate) {
  ++gate.passes_;
  if (gate.is_closed_) {
    --gate.passes_;
    fail(ErrorKind::unavailable, "{} can't compile, as the process is exiting", gate.compiler_);
  }
}

ExitGate::Pass::~Pass() {
  // A first compile makes static objects of its own, which the gate must also precede.
  if (!gate_.has_compiled_.exchange(true)) {
    gate_.close_at_exit();
  }
  --gate_.passes_;
}

void ExitGate::close_at_exit() {
  on_exit([](int /*status*/, void* gate) { static_cast<ExitGate*>(gate)->close(); }, this);
}

void ExitGate::close() {
  // A child has none of the threads that its parent's passes belong to.
  if (is_closed_.exchange(true) || made_in_.is_in_child()) {
    return;
  }
  // The wait has a limit, since it may be a compile that has called `exit`.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (passes_ > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace kiln::detail
