// A connection to Redis or Valkey, through hiredis, which is loaded on first use.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/url.hpp"

namespace kiln::cache {

/// For one thread at a time. Each call takes at most a second, and otherwise throws
/// ErrorKind::unavailable, after which the connection must not be used.
class RedisConnection {
 public:
  struct Reply {
    bool is_error = false;
    std::string text;  ///< A value, a status such as "OK", or the error. Empty for any other reply.
  };

  /// Logs in and selects the database.
  explicit RedisConnection(const Url& url);

  Reply command(std::vector<std::string> words);

 private:
  std::shared_ptr<void> context_;
};

}  // namespace kiln::cache
