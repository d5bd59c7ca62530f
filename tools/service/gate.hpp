// Who may ask, and how much may be asked at once. All of it is decided before a body is read.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "base/http.hpp"
#include "tools/service/settings.hpp"

namespace kiln::service {

/// Refuses a request that a web page made, directly or by pointing its own name at loopback.
void refuse_browsers(const http::Request& request, bool has_token);

/// Refuses a request that lacks `token`, unless that is empty. With `takes_proof`, it also accepts
/// what Kiln's own client sends in its place.
void authenticate(const http::Request& request, const std::string& token, bool takes_proof);

/// For a request that `authenticate` has passed: refuses it if its proof is for another body.
void check_proof(const http::Request& request, const std::string& token, std::string_view body);

/// Bounds the requests in progress, and the bytes of their bodies.
class Admission {
 public:
  explicit Admission(const Settings& settings)
      : most_requests_(settings.queue), most_bytes_(4 * settings.max_request) {}

  class Ticket {
   public:
    /// Refuses at once if there is no room.
    Ticket(Admission& admission, std::uint64_t bytes);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

   private:
    Admission& admission_;
    std::uint64_t bytes_;
  };

  int requests() const;

 private:
  int most_requests_;
  std::uint64_t most_bytes_;
  mutable std::mutex mutex_;
  int requests_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace kiln::service
