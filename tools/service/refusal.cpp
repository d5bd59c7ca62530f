#include "tools/service/refusal.hpp"

#include <nlohmann/json.hpp>

#include <new>

namespace kiln::service {
namespace {

Status status_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::argument:
    case ErrorKind::syntax:
    case ErrorKind::shape:
    case ErrorKind::dtype:
    case ErrorKind::io:  // The files that are read are the client's.
      return kBadRequest;
    case ErrorKind::unavailable:
    case ErrorKind::compile:
    case ErrorKind::fault:
      return kUnprocessable;
    case ErrorKind::out_of_memory:
      return kNoRoom;
    default:
      return kServerError;
  }
}

}  // namespace

Refusal refusal_for(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) {
    return *refusal;
  }
  if (const auto* own = dynamic_cast<const Error*>(&error)) {
    return {status_for(own->kind()), own->what()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return {kNoRoom, "the server is out of memory"};
  }
  return {kServerError, error.what()};
}

http::Response response_to(const Refusal& refusal) {
  const nlohmann::json body = {{"error", refusal.what()}};
  http::Response response = {
      .status = refusal.status(),
      .headers = {{"content-type", "application/json"}},
      .body = body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n'};
  if (refusal.status() == kUnavailable) {
    response.headers["retry-after"] = "1";
  }
  if (refusal.status() == kUnauthorized) {
    response.headers["www-authenticate"] = "Bearer";
  }
  return response;
}

}  // namespace kiln::service
