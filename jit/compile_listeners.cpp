#include "jit/compile_listeners.hpp"

#include <mutex>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"

namespace kiln {
namespace {

struct Listeners {
  /// Held during callbacks, so that none runs after its listener's end. One may add or drop others.
  std::recursive_mutex mutex;
  std::map<std::uint64_t, std::function<void(const CompileEvent&)>> callbacks;
  std::uint64_t made = 0;
};

Listeners& listeners() {
  static const Immortal<Listeners> all;
  return *all;
}

}  // namespace

CompileListener::CompileListener(std::function<void(const CompileEvent&)> callback) {
  if (!callback) {
    fail(ErrorKind::argument, "a CompileListener needs a callback");
  }
  Listeners& all = listeners();
  const std::scoped_lock lock(all.mutex);
  serial_ = ++all.made;
  all.callbacks.emplace(serial_, std::move(callback));
}

CompileListener::~CompileListener() {
  const std::scoped_lock lock(listeners().mutex);
  listeners().callbacks.erase(serial_);
}

void detail::announce(const CompileEvent& event) {
  Listeners& all = listeners();
  const std::scoped_lock lock(all.mutex);
  for (auto next = all.callbacks.begin(); next != all.callbacks.end();) {
    const auto [serial, callback] = *next;
    try {
      callback(event);
    } catch (const std::exception& error) {
      logging::warn("a CompileListener failed: {}", error.what());
    }
    next = all.callbacks.upper_bound(serial);
  }
}

}  // namespace kiln
