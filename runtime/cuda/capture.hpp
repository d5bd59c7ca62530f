#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "runtime/cuda/driver.hpp"
#include "runtime/device.hpp"

namespace kiln::cuda {

/// Memory for temporaries that only grows.
struct Workspace {
  std::shared_ptr<runtime::Buffer> buffer;
  std::size_t bytes = 0;
};

/// What the work that one stream gave to a graph needs. The graph owns it, so it lasts until the
/// graph, its copies and its executables are destroyed and their last replay has finished.
class Capture {
 public:
  static std::shared_ptr<Capture> attach(const Driver& driver, GraphHandle graph);

  void keep(std::shared_ptr<const void> resource);

  /// Shared by the stream's calls, which a replay runs one after another.
  Workspace& workspace() { return workspace_; }

 private:
  std::mutex mutex_;
  std::set<std::shared_ptr<const void>> kept_;
  Workspace workspace_;
};

}  // namespace kiln::cuda
