#include "cache/outage.hpp"

#include <chrono>
#include <map>
#include <mutex>

#include "base/immortal.hpp"

namespace kiln::cache {
namespace {

constexpr std::chrono::seconds kOutageRest(30);

struct Outage {
  std::chrono::steady_clock::time_point until;
  std::string reason;
};

struct Outages {
  std::mutex mutex;
  std::map<std::string, Outage> by_address;
};

Outages& outages() {
  static const Immortal<Outages> instance;
  return *instance;
}

}  // namespace

void note_outage(const std::string& address, const std::string& reason) {
  const std::scoped_lock lock(outages().mutex);
  outages().by_address[address] = {std::chrono::steady_clock::now() + kOutageRest, reason};
}

std::string outage_of(const std::string& address) {
  const std::scoped_lock lock(outages().mutex);
  const auto found = outages().by_address.find(address);
  const bool lasts =
      found != outages().by_address.end() && std::chrono::steady_clock::now() < found->second.until;
  return lasts ? found->second.reason : "";
}

}  // namespace kiln::cache
