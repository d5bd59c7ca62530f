// The tier that a fleet shares, on Redis or Valkey.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/url.hpp"
#include "cache/key.hpp"
#include "cache/redis.hpp"
#include "kiln/options.hpp"

namespace kiln::cache {

/// One entry of the shared tier, for as long as it takes to get or make it. Nothing here throws for
/// what the server does: the first failure costs a warning, and every method then does nothing.
class SharedEntry {
 public:
  /// `all` is a result of kiln::options(). With no remote cache in it, this does nothing either.
  SharedEntry(const Options& all, const Key& key);
  SharedEntry(const SharedEntry&) = delete;
  SharedEntry& operator=(const SharedEntry&) = delete;
  ~SharedEntry();

  /// The payload, if it is there and is signed with this fleet's key.
  std::optional<std::string> read();

  /// The same, after waiting for any other process that is making it. If it returns nothing, it is
  /// the caller's turn, and others wait until this object goes or the process stops running.
  std::optional<std::string> read_or_claim();

  void write(std::string_view payload);

 private:
  /// Nothing if the command failed.
  std::optional<std::string> send(std::vector<std::string> words);
  void give_up(const std::string& reason);
  void start_renewing();
  void stop_renewing();
  Key signature(std::string_view payload) const;

  Key key_;
  std::string name_;
  std::string claim_name_;
  std::string secret_;
  Url url_;
  std::optional<RedisConnection> connection_;
  std::chrono::steady_clock::duration lateness_ = {};
  bool has_claim_ = false;
  std::jthread renewer_;  ///< While it runs, the connection is its alone.
};

}  // namespace kiln::cache
