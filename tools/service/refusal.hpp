// Saying no: a status, and a JSON body that gives the reason.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <stdexcept>
#include <string>

#include "base/http.hpp"
#include "kiln/error.hpp"

namespace kiln::service {

enum Status : int {
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kWrongMethod = 405,
  kTooLarge = 413,
  kUnprocessable = 422,
  kServerError = 500,
  kUnavailable = 503,
  kNoRoom = 507,
};

class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& reason) : std::runtime_error(reason), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

template <class... Args>
[[noreturn]] void refuse(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(status, fmt::vformat(format, fmt::make_format_args(args...)));
}

/// What any exception means to a client.
Refusal refusal_for(const std::exception& error);

http::Response response_to(const Refusal& refusal);

}  // namespace kiln::service
