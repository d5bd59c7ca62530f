#include "base/url.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/error.hpp"
#include "base/parse_number.hpp"

namespace kiln {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      plain += text[i];
      continue;
    }
    const std::optional<unsigned> code = parse_number<unsigned>(text.substr(i + 1, 2), 16);
    if (!code || i + 2 >= text.size()) {
      fail(ErrorKind::argument, "a % in the user or password must be written %25");
    }
    plain += static_cast<char>(*code);
    i += 2;
  }
  return plain;
}

bool is_made_of(std::string_view text, std::string_view marks) {
  return std::ranges::all_of(text, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || marks.find(static_cast<char>(letter)) != marks.npos;
  });
}

void parse_host_and_port(std::string_view text, Url& url) {
  const bool bracketed = text.starts_with('[') && text.find(']') != text.npos;
  const std::size_t end = std::min(bracketed ? text.find(']') + 1 : text.find(':'), text.size());
  url.host = bracketed ? text.substr(1, end - 2) : text.substr(0, end);
  if (url.host.empty() || !is_made_of(url.host, bracketed ? ":." : "-._")) {
    fail(ErrorKind::argument, "the host is missing or malformed");
  }
  if (end < text.size()) {
    const unsigned port = parse_number<unsigned>(text.substr(end + 1)).value_or(0);
    if (text[end] != ':' || port == 0 || port > 65535) {
      fail(ErrorKind::argument, "the port must be a number from 1 to 65535");
    }
    url.port = static_cast<int>(port);
  }
}

Url parse_url(std::string_view text, std::string_view scheme, int usual_port) {
  const std::string prefix = fmt::format("{}://", scheme);
  if (!text.starts_with(prefix)) {
    const bool secure = text.starts_with(fmt::format("{}s://", scheme));
    fail(ErrorKind::argument, "the address must start with {}{}", prefix,
         secure ? " (Kiln does not speak TLS; use a proxy on this machine)" : "");
  }
  text.remove_prefix(prefix.size());
  Url url = {.port = usual_port};
  if (const std::size_t at = text.rfind('@'); at != text.npos) {
    const std::string_view login = text.substr(0, at);
    const std::size_t colon = login.find(':');
    url.user = colon == text.npos ? "" : percent_decoded(login.substr(0, colon));
    url.password = percent_decoded(login.substr(colon == text.npos ? 0 : colon + 1));
    text.remove_prefix(at + 1);
  }
  while (text.ends_with('/')) {
    text.remove_suffix(1);
  }
  const std::size_t slash = text.find('/');
  parse_host_and_port(text.substr(0, slash), url);
  url.path = slash == text.npos ? "" : text.substr(slash + 1);
  return url;
}

}  // namespace

std::string Url::address() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool is_loopback(const std::string& host) {
  in_addr v4 = {};
  in6_addr v6 = {};
  return host == "localhost" ||
         (inet_pton(AF_INET, host.c_str(), &v4) == 1 &&
          ntohl(v4.s_addr) >> 24U == IN_LOOPBACKNET) ||
         (inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

Url parse_redis_url(std::string_view text) {
  Url url = parse_url(text, "redis", 6379);
  if (!url.path.empty() && !parse_number<unsigned>(url.path)) {
    fail(ErrorKind::argument, "the database, after the host, must be a number");
  }
  return url;
}

Url parse_http_url(std::string_view text) {
  Url url = parse_url(text, "http", 80);
  if (!url.user.empty() || !url.password.empty()) {
    fail(ErrorKind::argument, "the address takes no user or password; a token is set apart");
  }
  if (!is_made_of(url.path, "-._~/")) {
    fail(ErrorKind::argument, "the path may have only letters, digits and -._~/");
  }
  return url;
}

}  // namespace kiln
