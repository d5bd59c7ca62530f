#include "tools/service/metrics.hpp"

#include <fmt/core.h>

namespace kiln::service {
namespace {

std::string metric_heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

}  // namespace

std::string metric_text(std::string_view name, std::string_view help, double value) {
  return metric_heading(name, name.ends_with("_total") ? "counter" : "gauge", help) +
         fmt::format("{} {}\n", name, value);
}

void RequestMetrics::add(std::string_view route, int status, double seconds) {
  const std::scoped_lock lock(mutex_);
  Route& counts = routes_[std::string(route)];
  ++counts.by_status[status];
  ++counts.count;
  counts.seconds += seconds;
  for (std::size_t i = 0; i < kBounds.size(); ++i) {
    counts.within[i] += seconds <= kBounds[i] ? 1 : 0;
  }
}

std::string RequestMetrics::text() const {
  std::string totals = metric_heading("kiln_requests_total", "counter", "Requests answered.");
  std::string times = metric_heading("kiln_request_seconds", "histogram", "Time taken to answer.");
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, route] : routes_) {
    const std::string label = fmt::format("route=\"{}\"", name);
    for (const auto& [status, count] : route.by_status) {
      totals += fmt::format("kiln_requests_total{{{},status=\"{}\"}} {}\n", label, status, count);
    }
    for (std::size_t i = 0; i < kBounds.size(); ++i) {
      times += fmt::format("kiln_request_seconds_bucket{{{},le=\"{}\"}} {}\n", label, kBounds[i],
                           route.within[i]);
    }
    times += fmt::format("kiln_request_seconds_bucket{{{},le=\"+Inf\"}} {}\n", label, route.count);
    times += fmt::format("kiln_request_seconds_sum{{{}}} {}\n", label, route.seconds);
    times += fmt::format("kiln_request_seconds_count{{{}}} {}\n", label, route.count);
  }
  return totals + times;
}

}  // namespace kiln::service
