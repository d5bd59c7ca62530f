// The routes, and what every request passes through on its way to one.
#pragma once

#include <string>
#include <string_view>

#include "base/http.hpp"
#include "tools/service/fields.hpp"
#include "tools/service/gate.hpp"
#include "tools/service/metrics.hpp"
#include "tools/service/runner.hpp"
#include "tools/service/workers.hpp"

namespace kiln::service {

class Service final : public http::Handler {
 public:
  /// With an empty `token`, it asks for none.
  Service(const Settings& settings, std::string token, const Device& device);

  http::Response handle(const http::Request& request) override;
  http::Response refuse(int status, const std::string& reason) override;

  Workers& workers() { return workers_; }

 private:
  struct Route;

  /// A request that has been let in, and read.
  struct Visit {
    const http::Request& request;
    std::string name;  ///< What follows the path of a route that ends in a slash.
    Fields fields;
  };

  static const Route& route_for(const http::Request& request);
  http::Response admit(const Route& route, const http::Request& request);

  http::Response health(Visit& visit);
  http::Response metrics(Visit& visit);
  http::Response compile(Visit& visit);
  http::Response kernels(Visit& visit);
  http::Response run(Visit& visit);
  http::Response list_tensors(Visit& visit);
  http::Response put_tensors(Visit& visit);
  http::Response get_tensor(Visit& visit);
  http::Response delete_tensor(Visit& visit);

  const Settings& settings_;
  std::string token_;
  Admission admission_;
  RequestMetrics request_metrics_;
  Workers workers_;
  Runner runner_;
};

}  // namespace kiln::service
