// Figures in Prometheus's text format.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace kiln::service {

/// A metric with one value. It is a counter if its name ends in `_total`, and else a gauge.
std::string metric_text(std::string_view name, std::string_view help, double value);

/// Counts and times requests. Any thread may use it.
class RequestMetrics {
 public:
  /// `route` is one of a fixed few, never the client's own text.
  void add(std::string_view route, int status, double seconds);

  std::string text() const;

 private:
  static constexpr std::array kBounds = {0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0};

  struct Route {
    std::map<int, std::int64_t> by_status;
    std::array<std::int64_t, kBounds.size()> within = {};
    std::int64_t count = 0;
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Route> routes_;
};

}  // namespace kiln::service
