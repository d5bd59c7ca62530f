#include "cache/shared_entry.hpp"

#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cache/outage.hpp"

namespace kiln::cache {
namespace {

using std::chrono::milliseconds;

// A value is kSharedMagic, a signature, and the payload.
constexpr std::string_view kSharedMagic = "kiln-shared-v1\n";
constexpr std::size_t kSharedHeaderBytes = kSharedMagic.size() + sizeof(Key::digest);
constexpr std::size_t kMaxSharedBytes = std::size_t{32} << 20;
constexpr milliseconds kKeptUnused = std::chrono::days(30);

/// A claim lapses this soon after its holder is killed or stopped.
constexpr milliseconds kClaimLife(2000);
constexpr milliseconds kRenewalPeriod(500);
constexpr milliseconds kLongestPause(100);
/// For a holder whose compiler has hung.
constexpr milliseconds kLongestWait = std::chrono::minutes(2);

/// A server that answers each command only just in time is slower than compiling. What one entry's
/// commands take beyond kPromptAnswer each is added up, and may come to kMostLateness.
constexpr milliseconds kPromptAnswer(100);
constexpr milliseconds kMostLateness(1000);

std::string spell(milliseconds time) {
  return std::to_string(time.count());
}

}  // namespace

SharedEntry::SharedEntry(const Options& all, const Key& key) : key_(key) {
  if (all.remote_cache->empty()) {
    return;
  }
  name_ = "kiln:v1:" + key.hex();
  claim_name_ = "kiln:v1:claim:" + key.hex();
  secret_ = *all.remote_cache_key;
  url_ = parse_redis_url(*all.remote_cache);
  if (secret_.empty()) {
    logging::warn_once("remote cache key",
                       "not using the remote cache at {}: its entries are code, so it needs a "
                       "shared secret in KILN_REMOTE_CACHE_KEY",
                       url_.address());
    return;
  }
  try {
    if (outage_of(url_.address()).empty()) {
      connection_.emplace(url_);
    }
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

SharedEntry::~SharedEntry() {
  stop_renewing();
  if (has_claim_) {
    // If the claim has lapsed and is now another's, the worst that follows is one compile more.
    send({"DEL", claim_name_});
  }
}

std::optional<std::string> SharedEntry::read() {
  const std::string value =
      send({"GETRANGE", name_, "0", std::to_string(kMaxSharedBytes)}).value_or("");
  if (value.empty()) {
    return std::nullopt;
  }
  if (value.size() >= kSharedHeaderBytes && value.starts_with(kSharedMagic)) {
    std::string payload = value.substr(kSharedHeaderBytes);
    if (signature(payload).matches(value.substr(kSharedMagic.size(), sizeof(Key::digest)))) {
      send({"PEXPIRE", name_, spell(kKeptUnused)});
      return payload;
    }
  }
  logging::warn_once("signature " + url_.address(),
                     "ignoring {} in the remote cache at {}: it is damaged, or was signed with "
                     "another KILN_REMOTE_CACHE_KEY",
                     name_, url_.address());
  return std::nullopt;
}

std::optional<std::string> SharedEntry::read_or_claim() {
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  for (milliseconds pause(5);; pause = std::min(pause * 2, kLongestPause)) {
    if (std::optional<std::string> payload = read()) {
      return payload;
    }
    const auto answer = send({"SET", claim_name_, "1", "NX", "PX", spell(kClaimLife)});
    if (answer == "OK") {
      has_claim_ = true;
      // The last holder may have finished between the two commands.
      std::optional<std::string> payload = read();
      if (!payload) {
        start_renewing();
      }
      return payload;
    }
    if (!answer || std::chrono::steady_clock::now() > deadline) {
      return std::nullopt;
    }
    std::this_thread::sleep_for(pause);
  }
}

void SharedEntry::write(std::string_view payload) {
  stop_renewing();
  if (connection_ && kSharedHeaderBytes + payload.size() <= kMaxSharedBytes) {
    send({"SET", name_, fmt::format("{}{}{}", kSharedMagic, signature(payload).bytes(), payload),
          "PX", spell(kKeptUnused)});
  }
}

std::optional<std::string> SharedEntry::send(std::vector<std::string> words) {
  if (!connection_) {
    return std::nullopt;
  }
  try {
    const auto due = std::chrono::steady_clock::now() + kPromptAnswer;
    RedisConnection::Reply reply = connection_->command(std::move(words));
    lateness_ += std::max(std::chrono::steady_clock::now(), due) - due;
    if (lateness_ > kMostLateness) {
      give_up("it is too slow");
    }
    if (!reply.is_error) {
      return std::move(reply.text);
    }
    // A server that is full, or a replica, can still be read.
    logging::warn_once("remote " + url_.address(), "the remote cache at {} refused a command: {}",
                       url_.address(), reply.text);
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  return std::nullopt;
}

void SharedEntry::give_up(const std::string& reason) {
  connection_.reset();
  note_outage(url_.address(), reason);
  logging::warn_once("remote " + url_.address(), "going on without the remote cache at {}: {}",
                     url_.address(), reason);
}

void SharedEntry::start_renewing() {
  renewer_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stopped.wait_for(lock, stop, kRenewalPeriod, [&] { return stop.stop_requested(); })) {
      send({"PEXPIRE", claim_name_, spell(kClaimLife)});
    }
  });
}

void SharedEntry::stop_renewing() {
  renewer_ = {};
}

Key SharedEntry::signature(std::string_view payload) const {
  // With the key in it, one kernel's entry can't be passed off as another's.
  return Key::signature(secret_, std::array{kSharedMagic, key_.bytes(), payload});
}

}  // namespace kiln::cache
