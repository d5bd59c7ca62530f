#pragma once

#include <httplib.h>

#include <atomic>

#include "base/http.hpp"
#include "base/http/socket_stream.hpp"

namespace kiln::http {

inline constexpr std::chrono::seconds kIdleConnectionLife(5);

/// Has cpp-httplib parse each request and write its reply, and hands the rest to a Handler.
class Requests : private httplib::Server {
 public:
  Requests(http::Handler& handler, const std::atomic<bool>& is_draining);

  /// Answers one request, or with `is_surplus` refuses it. False if the connection must then close.
  bool answer(SocketStream& stream, bool is_surplus);

 private:
  struct Exchange;

  HandlerResponse screen(const httplib::Request& request, httplib::Response& response);
  void dispatch(const httplib::Request& request, httplib::Response& response,
                const httplib::ContentReader* reader);

  /// The library gives its callbacks no way to tell which connection they are for.
  static thread_local Exchange* current;

  http::Handler& handler_;
  const std::atomic<bool>& is_draining_;
};

}  // namespace kiln::http
