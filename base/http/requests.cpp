#include "base/http/requests.hpp"

#include <algorithm>
#include <limits>

#include "base/http/part.hpp"

namespace kiln::http {

struct Requests::Exchange {
  SocketStream& stream;
  bool is_surplus = false;
  bool expects_continue = false;
  /// If any of a request is left unread, it would be taken for the start of the next one.
  bool is_read_whole = false;
  bool stays_open = false;
};

thread_local Requests::Exchange* Requests::current = nullptr;

namespace {

constexpr std::uint64_t kMaxHeadBytes = 32 << 10;
constexpr std::size_t kMaxPathBytes = 512;
constexpr std::size_t kMaxFormParts = 4096;

bool is_chunked(const httplib::Request& request) {
  return request.has_header("Transfer-Encoding");
}

/// Whether there is just one way to tell where the body ends.
bool is_framed_plainly(const httplib::Request& request) {
  const std::size_t lengths = request.get_header_value_count("Content-Length");
  const std::size_t codings = request.get_header_value_count("Transfer-Encoding");
  const std::string length = request.get_header_value("Content-Length");
  return lengths + codings == 1 &&
         (codings == 1
              ? request.get_header_value("Transfer-Encoding") == "chunked"
              : length.size() < 19 && length.find_first_not_of("0123456789") == length.npos);
}

void copy_response(Response from, httplib::Response& to) {
  to.status = from.status;
  to.headers.insert(from.headers.begin(), from.headers.end());
  to.body = std::move(from.body);
}

BodyStatus read_fields(const httplib::Request& request, const httplib::ContentReader& reader,
                       std::vector<Field>& fields) {
  const std::size_t first = fields.size();
  const auto append = [&](const char* data, std::size_t size) {
    fields.back().value.append(data, size);
    return true;
  };
  const auto start_part = [&](const httplib::MultipartFormData& part) {
    fields.push_back({.name = part.name, .file = part.filename});
    return fields.size() - first <= kMaxFormParts;
  };
  if (request.is_multipart_form_data()) {
    return reader(start_part, append) ? BodyStatus::whole : BodyStatus::malformed;
  }
  fields.emplace_back();
  return reader(append) ? BodyStatus::whole : BodyStatus::malformed;
}

}  // namespace

Requests::Requests(http::Handler& handler, const std::atomic<bool>& is_draining)
    : handler_(handler), is_draining_(is_draining) {
  const auto with_body = [this](const httplib::Request& request, httplib::Response& response,
                                const httplib::ContentReader& reader) {
    dispatch(request, response, &reader);
  };
  Post(".*", with_body);
  Put(".*", with_body);
  set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
    return screen(request, response);
  });
  set_exception_handler([this](const httplib::Request& /*request*/, httplib::Response& response,
                               const std::exception_ptr& /*error*/) {
    copy_response(handler_.refuse(500, "the request could not be read"), response);
  });
  set_error_handler(
      HandlerWithResponse([this](const httplib::Request& /*request*/, httplib::Response& response) {
        if (!response.body.empty()) {
          return HandlerResponse::Unhandled;
        }
        copy_response(
            handler_.refuse(response.status, "the request is malformed, too long or too slow"),
            response);
        response.set_header("Content-Length", std::to_string(response.body.size()));
        return HandlerResponse::Unhandled;
      }));
  set_post_routing_handler(
      [this](const httplib::Request& /*request*/, httplib::Response& response) {
        current->stays_open = current->is_read_whole && !current->is_surplus && !is_draining_;
        if (!current->stays_open && !response.has_header("Connection")) {
          response.headers.erase("Keep-Alive");
          response.set_header("Connection", "close");
        }
        current->stream.begin_stage(0);
      });
  set_keep_alive_timeout(kIdleConnectionLife.count());
  set_keep_alive_max_count(std::numeric_limits<int>::max());
}

bool Requests::answer(SocketStream& stream, bool is_surplus) {
  Exchange exchange = {.stream = stream, .is_surplus = is_surplus};
  const std::function<void(httplib::Request&)> adjust = [&](httplib::Request& request) {
    // The library would ask for the body before the handler has agreed to take it, serve any number
    // of ranges, compress at the slowest setting, and read a body of no stated length for ever.
    exchange.expects_continue = request.headers.erase("Expect") > 0;
    request.ranges.clear();
    request.headers.erase("Accept-Encoding");
    if (!is_chunked(request) && !request.has_header("Content-Length")) {
      request.set_header("Content-Length", "0");
    }
  };
  bool client_closes = false;
  const auto process = [&](auto& server) {
    if constexpr (requires { server.process_request(stream, false, client_closes, adjust); }) {
      return server.process_request(stream, false, client_closes, adjust);
    } else {
      return server.process_request(stream, "", 0, "", 0, false, client_closes, adjust);
    }
  };
  stream.begin_stage(kMaxHeadBytes);
  current = &exchange;
  const bool is_answered = process(*this);
  current = nullptr;
  return is_answered && exchange.stays_open && !client_closes;
}

Requests::HandlerResponse Requests::screen(const httplib::Request& request,
                                           httplib::Response& response) {
  const auto refuse = [&](int status, const char* reason) {
    copy_response(handler_.refuse(status, reason), response);
    return HandlerResponse::Handled;
  };
  if (current->is_surplus) {
    return refuse(503, "the server has too many connections");
  }
  if (request.path.size() > kMaxPathBytes ||
      std::ranges::any_of(request.path, [](unsigned char letter) { return letter < ' '; })) {
    return refuse(400, "the path is too long, or holds a control character");
  }
  if (!is_framed_plainly(request)) {
    return refuse(400, "a body needs one Content-Length, or else chunked encoding");
  }
  if (request.has_header("Content-Encoding")) {
    return refuse(415, "a body must not be compressed");
  }
  current->is_read_whole = request.get_header_value("Content-Length") == "0";
  if (request.method == "POST" || request.method == "PUT") {
    return HandlerResponse::Unhandled;
  }
  dispatch(request, response, nullptr);
  return HandlerResponse::Handled;
}

void Requests::dispatch(const httplib::Request& request, httplib::Response& response,
                        const httplib::ContentReader* reader) {
  Request plain = {
      .method = request.method, .path = request.path, .headers = plain_headers(request.headers)};
  for (const auto& [name, value] : request.params) {
    plain.query.push_back({.name = name, .value = value});
  }
  plain.read_body = [&](std::uint64_t max_bytes, std::vector<Field>& fields) {
    SocketStream& stream = current->stream;
    if (reader == nullptr || current->is_read_whole) {
      return BodyStatus::whole;
    }
    stream.begin_stage(max_bytes);
    if (current->expects_continue) {
      constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      stream.write(kContinue.data(), kContinue.size());
    }
    const BodyStatus status = read_fields(request, *reader, fields);
    // Releases of the library differ in how they end a chunked body, so none is followed.
    current->is_read_whole = status == BodyStatus::whole && !is_chunked(request);
    return stream.is_over_allowance() ? BodyStatus::too_large : status;
  };
  copy_response(handler_.handle(plain), response);
}

}  // namespace kiln::http
