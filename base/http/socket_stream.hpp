#pragma once

#include <httplib.h>

#include <array>
#include <chrono>
#include <cstdint>

namespace kiln::http {

/// One client's connection, as cpp-httplib reads and writes it. The library's own stream would let
/// a client send headers without end, or hold a thread for ever by sending a byte now and then.
class SocketStream final : public httplib::Stream {
 public:
  /// Takes over `socket`, which does not block.
  explicit SocketStream(int socket) : socket_(socket) {}
  SocketStream(const SocketStream&) = delete;
  SocketStream& operator=(const SocketStream&) = delete;
  ~SocketStream() override { close(socket_); }

  /// False if nothing arrives within `limit`, or before `interruption` becomes readable.
  bool wait_for_data(std::chrono::milliseconds limit, int interruption = -1) const;

  /// Starts a stage of the exchange, in which at most `bytes` may be read. It has ten seconds,
  /// which it earns back by moving data.
  void begin_stage(std::uint64_t bytes);
  bool is_over_allowance() const { return is_over_allowance_; }

  /// Discards what the client still sends, for a while. Closing at once would reset the connection,
  /// and the client might never see the reply.
  void linger();

  ssize_t read(char* data, std::size_t size) override;
  ssize_t write(const char* data, std::size_t size) override;
  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// Repeats `call`, a `recv` or a `send`, until it moves something, fails, or time runs out.
  template <class SystemCall>
  ssize_t transfer(short event, const SystemCall& call);

  int socket_;
  std::array<char, 65536> buffer_ = {};
  std::size_t next_ = 0;
  std::size_t end_ = 0;
  std::uint64_t allowance_ = 0;
  bool is_over_allowance_ = false;
  Clock::time_point deadline_;
};

}  // namespace kiln::http
