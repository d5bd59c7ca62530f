#include "tests/amd/double/header_watch.hpp"

#include <ucontext.h>

#include <atomic>
#include <csignal>

namespace hsa_double {
namespace {

struct Watch {
  std::atomic<const Slot*> stepping_for = nullptr;
  std::atomic<const Slot*> caught = nullptr;
  Slot contents = {};
};

thread_local Watch watch;

void on_step(int /*signal*/, siginfo_t* /*info*/, [[maybe_unused]] void* context) {
  if (const Slot* slot = watch.stepping_for;
      slot != nullptr && type_of(*slot) != HSA_PACKET_TYPE_INVALID) {
    watch.contents = *slot;
    watch.caught = watch.stepping_for.exchange(nullptr);
  }
#if defined(__x86_64__)
  constexpr greg_t kTrapFlag = 0x100;
  greg_t& flags = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL];
  flags = watch.stepping_for != nullptr ? flags | kTrapFlag : flags & ~kTrapFlag;
#endif
}

}  // namespace

void watch_header(const Slot& slot) {
  struct sigaction action = {};
  action.sa_sigaction = on_step;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  watch.stepping_for = &slot;
  std::raise(SIGTRAP);
}

std::optional<Slot> first_valid_contents(const Slot& slot) {
  watch.stepping_for = nullptr;
  if (watch.caught.exchange(nullptr) != &slot) {
    return std::nullopt;
  }
  return watch.contents;
}

}  // namespace hsa_double
