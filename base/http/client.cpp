#include "base/http/part.hpp"

namespace kiln::http {

Response send_call(const Call& call) {
  httplib::Client client(call.host, call.port);
  client.set_connection_timeout(call.timeout);
  client.set_read_timeout(call.timeout);
  client.set_write_timeout(call.timeout);
  client.set_tcp_nodelay(true);
  client.set_socket_options([](int socket) { fcntl(socket, F_SETFD, FD_CLOEXEC); });

  std::string body;
  httplib::Request request;
  request.method = call.method;
  request.path = call.path;
  request.headers.insert(call.headers.begin(), call.headers.end());
  request.body = call.body;
  request.content_receiver = [&](const char* data, std::size_t size, std::uint64_t /*offset*/,
                                 std::uint64_t /*total*/) {
    body.append(data, size);
    return body.size() <= call.max_reply_bytes;
  };
  const httplib::Result result = client.send(request);
  if (result) {
    return {result->status, plain_headers(result->headers), std::move(body)};
  }
  switch (result.error()) {
    case httplib::Error::Connection:
    case httplib::Error::ConnectionTimeout:
      return {.status = 0, .body = "can't connect"};
    case httplib::Error::Canceled:
      return {.status = 0, .body = "its reply is too large"};
    default:
      return {.status = 0, .body = "it gave no whole reply"};
  }
}

}  // namespace kiln::http
