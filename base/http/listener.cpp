// Accepts connections. cpp-httplib's own loop has a backlog of five, queues without limit behind
// idle connections, and on stopping drops those that it has accepted.
#include <poll.h>
#include <sys/eventfd.h>

#include <list>

#include "base/http/part.hpp"
#include "base/http/requests.hpp"

namespace kiln::http {
namespace {

constexpr std::size_t kMaxConnections = 256;
/// So many more are kept for long enough to tell them that there is no room.
constexpr std::size_t kSurplusConnections = 256;
/// For the first request of a connection that is surplus, or is open when the draining starts.
constexpr std::chrono::seconds kLastChance(1);

/// The library makes the socket, since it knows how to look an address up.
class ListeningSocket : private httplib::Server {
 public:
  /// The port, or -1.
  int open(const std::string& host, int port) {
    // The library's default, SO_REUSEPORT, would let two servers share a port unawares.
    set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    set_tcp_nodelay(true);
    const int bound = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
    if (bound >= 0) {
      ::listen(number(), SOMAXCONN);
      fcntl(number(), F_SETFD, FD_CLOEXEC);
      fcntl(number(), F_SETFL, O_NONBLOCK);
    }
    return bound;
  }

  ~ListeningSocket() override { shut(); }

  int number() const { return svr_sock_; }

  void shut() {
    if (const int socket = svr_sock_.exchange(INVALID_SOCKET); socket != INVALID_SOCKET) {
      close(socket);
    }
  }
};

class ThreadedListener final : public Listener {
 public:
  ThreadedListener(const std::string& host, int port) : port_(socket_.open(host, port)) {}
  ~ThreadedListener() override { close(drain_event_); }

  int port() const override { return port_; }

  void serve(Handler& handler) override {
    Requests requests(handler, is_draining_);
    std::list<Connection> connections;
    for (bool is_last_round = false; !is_last_round;) {
      std::array<pollfd, 2> watched = {{{socket_.number(), POLLIN, 0}, {drain_event_, POLLIN, 0}}};
      poll(watched.data(), watched.size(), -1);
      is_last_round = is_draining_;
      for (int waiting = 0; waiting < SOMAXCONN && accept_one(requests, connections); ++waiting) {
      }
    }
    socket_.shut();
  }

  void drain() override {
    is_draining_ = true;
    eventfd_write(drain_event_, 1);
  }

 private:
  struct Connection {
    std::atomic<bool> is_over = false;
    std::jthread thread;
  };

  bool accept_one(Requests& requests, std::list<Connection>& connections) {
    connections.remove_if([](const Connection& connection) { return connection.is_over.load(); });
    const int socket = accept4(socket_.number(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
      if (errno != EAGAIN) {
        // Out of descriptors, most likely, which takes time to pass.
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
      return false;
    }
    auto stream = std::make_unique<SocketStream>(socket);
    if (connections.size() >= kMaxConnections + kSurplusConnections) {
      return true;
    }
    const bool is_surplus = connections.size() >= kMaxConnections;
    Connection& connection = connections.emplace_back();
    try {
      connection.thread = std::jthread(
          [this, &requests, &connection, is_surplus, stream = std::move(stream)]() mutable {
            converse(requests, *stream, is_surplus);
            stream.reset();
            connection.is_over = true;
          });
    } catch (const std::system_error&) {
      connection.is_over = true;
    }
    return true;
  }

  void converse(Requests& requests, SocketStream& stream, bool is_surplus) const {
    bool has_request = !is_surplus && stream.wait_for_data(kIdleConnectionLife, drain_event_);
    has_request = has_request || stream.wait_for_data(kLastChance);
    try {
      for (; has_request; has_request = stream.wait_for_data(kIdleConnectionLife, drain_event_)) {
        if (!requests.answer(stream, is_surplus)) {
          stream.linger();
          return;
        }
      }
    } catch (const std::exception&) {
      stream.linger();
    }
  }

  int drain_event_ = eventfd(0, EFD_CLOEXEC);
  std::atomic<bool> is_draining_ = false;
  ListeningSocket socket_;
  int port_;
};

}  // namespace

std::unique_ptr<Listener> open_listener(const std::string& host, int port) {
  errno = 0;
  auto listener = std::make_unique<ThreadedListener>(host, port);
  return listener->port() >= 0 ? std::move(listener) : nullptr;
}

}  // namespace kiln::http
