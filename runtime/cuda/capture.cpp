#include "runtime/cuda/capture.hpp"

#include <tuple>

namespace kiln::cuda {

std::shared_ptr<Capture> Capture::attach(const Driver& driver, GraphHandle graph) {
  using Share = std::shared_ptr<Capture>;
  const Share capture = std::make_shared<Capture>();
  auto graphs_share = std::make_unique<Share>(capture);
  const HostFunction drop = [](void* share) { delete static_cast<Share*>(share); };
  UserObjectHandle object = nullptr;
  driver.check(
      driver.cuUserObjectCreate(&object, graphs_share.get(), drop, 1, kUserObjectNoDestructorSync),
      "make an object for a graph to own");
  std::ignore = graphs_share.release();  // Now `drop` deletes it.
  const Result result = driver.cuGraphRetainUserObject(graph, object, 1, kGraphUserObjectMove);
  if (result != Result::success) {
    driver.cuUserObjectRelease(object, 1);
  }
  driver.check(result, "hand an object to the graph that is being captured");
  return capture;
}

void Capture::keep(std::shared_ptr<const void> resource) {
  const std::scoped_lock lock(mutex_);
  kept_.insert(std::move(resource));
}

}  // namespace kiln::cuda
