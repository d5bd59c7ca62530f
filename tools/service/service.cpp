#include "tools/service/service.hpp"

#include <fmt/format.h>

#include <array>
#include <chrono>

#include "base/byte_size.hpp"
#include "base/log.hpp"
#include "base/parse_number.hpp"
#include "jit/remote/protocol.hpp"
#include "runtime/io/data_file.hpp"
#include "tools/service/refusal.hpp"

namespace kiln::service {

/// What a route asks of the server.
enum class Load : std::uint8_t {
  probe,    ///< Nothing, not even the token.
  light,    ///< No place in the queue.
  program,  ///< A place, and a body no larger than a program.
  tensors,  ///< A place, and a body up to --max-request.
};

struct Service::Route {
  std::string_view method;
  std::string_view path;  ///< One that ends in a slash is followed by a name.
  std::string_view label;
  Load load;
  std::string_view body;  ///< The field that a body stands for, if it is not a form.
  http::Response (Service::*answer)(Visit&);

  bool has(std::string_view wanted) const {
    return path.ends_with('/') ? wanted.size() > path.size() && wanted.starts_with(path)
                               : wanted == path;
  }
};

Service::Service(const Settings& settings, std::string token, const Device& device)
    : settings_(settings),
      token_(std::move(token)),
      admission_(settings),
      workers_(settings),
      runner_(settings, device, workers_) {}

const Service::Route& Service::route_for(const http::Request& request) {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/health", "health", Load::probe, "", &Service::health},
      {"GET", "/metrics", "metrics", Load::light, "", &Service::metrics},
      {"POST", "/v1/compile", "compile", Load::program, "program", &Service::compile},
      {"POST", detail::kKernelsRoute, "kernels", Load::program, "request", &Service::kernels},
      {"POST", "/v1/run", "run", Load::tensors, "program", &Service::run},
      {"GET", "/v1/tensors", "tensors", Load::light, "", &Service::list_tensors},
      {"PUT", "/v1/tensors", "tensors", Load::tensors, "tensors", &Service::put_tensors},
      {"PUT", "/v1/tensors/", "tensors", Load::tensors, "tensors", &Service::put_tensors},
      {"GET", "/v1/tensors/", "tensors", Load::tensors, "", &Service::get_tensor},
      {"DELETE", "/v1/tensors/", "tensors", Load::light, "", &Service::delete_tensor},
  });
  const std::string_view method =
      request.method == "HEAD" ? "GET" : std::string_view(request.method);
  std::vector<std::string_view> others;
  for (const Route& route : kRoutes) {
    if (route.has(request.path)) {
      if (route.method == method) {
        return route;
      }
      others.push_back(route.method);
    }
  }
  if (others.empty()) {
    service::refuse(kNotFound,
                    "there is no route {}; there are /health, /metrics, /v1/compile, /v1/run and "
                    "/v1/tensors",
                    io::excerpt(request.path));
  }
  service::refuse(kWrongMethod, "{} takes {}", io::excerpt(request.path), fmt::join(others, ", "));
}

http::Response Service::handle(const http::Request& request) {
  const auto start = std::chrono::steady_clock::now();
  std::string_view label = "other";
  http::Response response;
  try {
    refuse_browsers(request, !token_.empty());
    const Route& route = route_for(request);
    label = route.label;
    response = admit(route, request);
  } catch (const std::exception& error) {
    const Refusal refusal = refusal_for(error);
    if (refusal.status() == kServerError) {
      logging::warn("{} {}: {}", request.method, io::excerpt(request.path), refusal.what());
    }
    response = response_to(refusal);
  }
  response.headers["x-content-type-options"] = "nosniff";
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  request_metrics_.add(label, response.status, taken.count());
  logging::info("{} {}: {} in {:.1f} ms", request.method, io::excerpt(request.path),
                response.status, taken.count() * 1e3);
  return response;
}

http::Response Service::refuse(int status, const std::string& reason) {
  request_metrics_.add("other", status, 0);
  return response_to({status, reason});
}

http::Response Service::admit(const Route& route, const http::Request& request) {
  if (route.load != Load::probe) {
    authenticate(request, token_, route.path == detail::kKernelsRoute);
  }
  std::vector<http::Field> fields = request.query;
  std::optional<Admission::Ticket> ticket;
  if (route.load == Load::program || route.load == Load::tensors) {
    const bool is_capped = route.load == Load::program && kMaxProgramText < settings_.max_request;
    const std::uint64_t limit = is_capped ? kMaxProgramText : settings_.max_request;
    const auto stated = request.headers.find("content-length");
    const std::uint64_t bytes = stated == request.headers.end()
                                    ? limit
                                    : parse_number<std::uint64_t>(stated->second).value_or(limit);
    http::BodyStatus status = http::BodyStatus::too_large;
    if (bytes <= limit) {
      ticket.emplace(admission_, bytes);
      status = request.read_body(bytes, fields);
    }
    if (status == http::BodyStatus::too_large) {
      service::refuse(kTooLarge, "the body is larger than the limit of {} ({})",
                      format_byte_size(limit), is_capped ? "for a program" : "--max-request");
    }
    if (status == http::BodyStatus::malformed) {
      service::refuse(kBadRequest, "the body is malformed, cut short or too slow");
    }
  }
  Visit visit = {request, request.path.substr(route.path.size()), {std::move(fields), route.body}};
  return (this->*route.answer)(visit);
}

}  // namespace kiln::service
