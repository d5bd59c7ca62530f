#include "tests/cuda/double/model.hpp"

#include <bit>
#include <cstdio>
#include <cstdlib>

#include "base/immortal.hpp"

namespace kiln::cuda {

void demand(bool holds, const char* rule) {
  if (!holds) {
    std::fprintf(stderr, "the CUDA double demands that %s\n", rule);
    std::abort();
  }
}

OpaqueUserObject::~OpaqueUserObject() {
  this_thread().in_callback = true;
  destroy(pointer);
  this_thread().in_callback = false;
}

void OpaqueStream::submit(Operation operation) {
  if (capture != nullptr) {
    capture->nodes.push_back(std::move(operation));
  } else {
    queue.push_back(std::move(operation));
  }
}

void OpaqueStream::run_until(std::size_t count) {
  while (finished < count) {
    const Operation operation = std::move(queue.front());
    queue.pop_front();
    ++finished;
    operation();
  }
}

Model& Model::get() {
  static const Immortal<Model> model;
  return *model;
}

OpaqueStream& Model::stream(StreamHandle handle) {
  const auto number = std::bit_cast<std::uintptr_t>(handle);
  if (number == kStreamPerThread) {
    OpaqueStream*& own = this_thread().default_stream;
    return *(own = own != nullptr ? own : &streams.emplace_back());
  }
  OpaqueStream& found = number <= kStreamLegacy ? legacy : *handle;
  demand(!found.destroyed, "a destroyed stream is not used");
  return found;
}

void Model::run_all() {
  legacy.run_all();
  for (OpaqueStream& each : streams) {
    each.run_all();
  }
}

bool Model::is_mapped(const void* address, std::size_t bytes) const {
  const auto begin = std::bit_cast<std::uintptr_t>(address);
  const auto next = allocations.upper_bound(begin);
  return next != allocations.begin() &&
         begin + bytes <= std::prev(next)->first + std::prev(next)->second;
}

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

Result in_context(const std::function<Result(Model&)>& body) {
  Model& model = Model::get();
  const ThreadState& thread = this_thread();
  demand(!thread.in_callback, "a user object's destructor makes no driver call");
  if (thread.contexts.empty() || thread.contexts.back() != &model.primary) {
    return kInvalidContext;
  }
  const std::scoped_lock lock(model.mutex);
  return body(model);
}

Result unsafe_in_capture(const std::function<Result(Model&)>& body) {
  return in_context([&](Model& model) {
    for (const OpaqueStream& stream : model.streams) {
      if (stream.capture != nullptr && this_thread().mode != CaptureMode::relaxed) {
        stream.capture->spoilt = true;
        return kCaptureUnsupported;
      }
    }
    return body(model);
  });
}

}  // namespace kiln::cuda
