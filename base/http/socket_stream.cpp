#include "base/http/socket_stream.hpp"

#include <poll.h>

#include <algorithm>

namespace kiln::http {
namespace {

constexpr std::chrono::seconds kPatience(10);
/// So a client must keep up 100 kB/s.
constexpr std::chrono::microseconds kEarnedByByte(10);
constexpr std::chrono::seconds kLinger(2);

}  // namespace

bool SocketStream::wait_for_data(std::chrono::milliseconds limit, int interruption) const {
  std::array<pollfd, 2> watched = {{{socket_, POLLIN, 0}, {interruption, POLLIN, 0}}};
  return next_ < end_ ||
         (poll(watched.data(), watched.size(), static_cast<int>(limit.count())) > 0 &&
          watched[0].revents != 0);
}

void SocketStream::begin_stage(std::uint64_t bytes) {
  allowance_ = bytes;
  is_over_allowance_ = false;
  deadline_ = Clock::now() + kPatience;
}

template <class SystemCall>
ssize_t SocketStream::transfer(short event, const SystemCall& call) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    if (left.count() <= 0) {
      return -1;
    }
    const ssize_t count = call();
    if (count >= 0) {
      deadline_ = std::min(deadline_ + count * kEarnedByByte, Clock::now() + kPatience);
      return count;
    }
    if (errno != EAGAIN && errno != EINTR) {
      return -1;
    }
    pollfd watched = {socket_, event, 0};
    poll(&watched, 1, static_cast<int>(left.count()));
  }
}

void SocketStream::linger() {
  shutdown(socket_, SHUT_WR);
  const Clock::time_point end = Clock::now() + kLinger;
  do {
    deadline_ = end;
  } while (transfer(POLLIN, [&] { return recv(socket_, buffer_.data(), buffer_.size(), 0); }) > 0);
}

ssize_t SocketStream::read(char* data, std::size_t size) {
  if (allowance_ == 0) {
    is_over_allowance_ = true;
    return -1;
  }
  if (next_ == end_) {
    const ssize_t count =
        transfer(POLLIN, [&] { return recv(socket_, buffer_.data(), buffer_.size(), 0); });
    // No request ends by closing, so the end of the data is a failure too.
    if (count <= 0) {
      return -1;
    }
    next_ = 0;
    end_ = count;
  }
  const std::size_t taken = std::min({size, end_ - next_, allowance_});
  std::copy_n(&buffer_[next_], taken, data);
  next_ += taken;
  allowance_ -= taken;
  return static_cast<ssize_t>(taken);
}

ssize_t SocketStream::write(const char* data, std::size_t size) {
  return transfer(POLLOUT, [&] { return send(socket_, data, size, MSG_NOSIGNAL); });
}

}  // namespace kiln::http
