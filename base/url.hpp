#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// `SCHEME://[[USER]:PASSWORD@]HOST[:PORT][/PATH]`, with an IPv6 host in brackets.
struct Url {
  std::string user;
  std::string password;
  std::string host;
  int port = 0;
  std::string path;  ///< With no slash at either end.

  /// `HOST:PORT`. Messages show this, since the whole may hold a password.
  std::string address() const;
};

/// Each throws ErrorKind::argument, and never repeats `text`.
Url parse_redis_url(std::string_view text);
Url parse_http_url(std::string_view text);

/// Whether `host` is `localhost` or an address of this machine's loopback. It looks nothing up.
bool is_loopback(const std::string& host);

}  // namespace kiln
