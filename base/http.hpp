// HTTP, as a client and as a server. cpp-httplib brings OpenSSL, zlib and brotli with it, so it
// lives in a shared library of its own, libkiln_http, which is loaded on first use.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace kiln::http {

/// Names are in lower case.
using Headers = std::map<std::string, std::string>;

/// A parameter of the query, or a part of a form.
struct Field {
  std::string name;
  std::string value;
  std::string file;  ///< The name of the file that it was read from, if the client says.
};

struct Response {
  int status = 200;  ///< For a client, 0 means that there was no reply, and `body` says why.
  Headers headers;
  std::string body;
};

/// A request that a client makes.
struct Call {
  std::string host;
  int port = 0;
  std::string method;
  std::string path;
  Headers headers;
  std::string body;
  std::chrono::seconds timeout = {};  ///< For the server's silence.
  std::uint64_t max_reply_bytes = 0;
};

enum class BodyStatus : std::uint8_t { whole, too_large, malformed };

/// A request as a server first sees it, so that it can be refused before its body is read.
struct Request {
  std::string method;
  std::string path;
  Headers headers;
  std::vector<Field> query;
  /// Adds a field for each part of a form, or else one with no name. To be called at most once.
  std::function<BodyStatus(std::uint64_t max_bytes, std::vector<Field>& fields)> read_body;
};

/// Called from many threads. Neither may throw.
class Handler {
 public:
  virtual ~Handler() = default;
  virtual Response handle(const Request& request) = 0;
  /// The reply to a request that never reaches `handle`.
  virtual Response refuse(int status, const std::string& reason) = 0;
};

class Listener {
 public:
  virtual ~Listener() = default;
  virtual int port() const = 0;

  /// Returns after `drain`, once every request that had begun has been answered.
  virtual void serve(Handler& handler) = 0;
  virtual void drain() = 0;
};

/// What libkiln_http offers. Its name there has a version, to be raised when this file changes.
struct Part {
  Response (*send)(const Call& call);
  /// Port 0 means any. Null, with `errno` set, if the address can't be had.
  std::unique_ptr<Listener> (*listen)(const std::string& host, int port);
};

/// Throws, saying what is missing, if the library can't be loaded.
const Part& part();

}  // namespace kiln::http
