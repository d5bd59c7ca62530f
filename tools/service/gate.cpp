#include "tools/service/gate.hpp"

#include <strings.h>

#include "base/byte_size.hpp"
#include "base/url.hpp"
#include "cache/key.hpp"
#include "jit/remote/protocol.hpp"
#include "tools/service/refusal.hpp"

namespace kiln::service {
namespace {

constexpr std::string_view kBearerScheme = "Bearer ";
constexpr std::string_view kProofScheme = "Kiln ";

std::string header_of(const http::Request& request, const std::string& name) {
  const auto found = request.headers.find(name);
  return found != request.headers.end() ? found->second : "";
}

/// In a time that tells nothing of either.
bool same_secret(std::string_view a, std::string_view b) {
  return cache::Key::of({&a, 1}).matches(cache::Key::of({&b, 1}).bytes());
}

bool names_loopback(const std::string& host) {
  try {
    return is_loopback(parse_http_url("http://" + host).host);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void refuse_browsers(const http::Request& request, bool has_token) {
  // "none" is an address that the user typed.
  const std::string site = header_of(request, "sec-fetch-site");
  if (request.headers.contains("origin") || !(site.empty() || site == "none")) {
    refuse(kForbidden, "requests from web pages are refused");
  }
  const std::string host = header_of(request, "host");
  if (!has_token && !host.empty() && !names_loopback(host)) {
    refuse(kForbidden, "a server with no token answers only to localhost and loopback addresses");
  }
}

void authenticate(const http::Request& request, const std::string& token, bool takes_proof) {
  const std::string given = header_of(request, "authorization");
  if (token.empty() ||
      (strncasecmp(given.c_str(), kBearerScheme.data(), kBearerScheme.size()) == 0 &&
       same_secret(given.substr(kBearerScheme.size()), token))) {
    return;
  }
  if (takes_proof && given.starts_with(kProofScheme)) {
    const auto hash =
        cache::Key::from_hex(given.substr(kProofScheme.size(), 2 * sizeof(cache::Key::digest)));
    if (hash && same_secret(given, detail::request_proof(token, *hash))) {
      return;
    }
  }
  refuse(kUnauthorized,
         "the token is {}; send `Authorization: Bearer TOKEN`, or set KILN_SERVER_TOKEN",
         given.empty() ? "missing" : "wrong");
}

void check_proof(const http::Request& request, const std::string& token, std::string_view body) {
  const std::string given = header_of(request, "authorization");
  if (!token.empty() && given.starts_with(kProofScheme) &&
      !same_secret(given, detail::request_proof(token, cache::Key::of({&body, 1})))) {
    refuse(kUnauthorized, "the signature is for another request");
  }
}

Admission::Ticket::Ticket(Admission& admission, std::uint64_t bytes)
    : admission_(admission), bytes_(bytes) {
  const std::scoped_lock lock(admission.mutex_);
  if (admission.requests_ >= admission.most_requests_) {
    refuse(kUnavailable, "the queue is full: {} requests are in progress (--queue)",
           admission.requests_);
  }
  if (admission.bytes_ + bytes > admission.most_bytes_) {
    refuse(kUnavailable, "the queue is full: it may hold {} of requests (4 times --max-request)",
           format_byte_size(admission.most_bytes_));
  }
  ++admission.requests_;
  admission.bytes_ += bytes;
}

Admission::Ticket::~Ticket() {
  const std::scoped_lock lock(admission_.mutex_);
  --admission_.requests_;
  admission_.bytes_ -= bytes_;
}

int Admission::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

}  // namespace kiln::service
