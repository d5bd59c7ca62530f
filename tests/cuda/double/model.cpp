#include "tests/cuda/double/model.hpp"

#include <unistd.h>

#include <algorithm>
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
  OpaqueStream*& legacy = current_context()->legacy;
  legacy = legacy != nullptr ? legacy : &streams.emplace_back();
  OpaqueStream& found = number <= kStreamLegacy ? *legacy : *handle;
  demand(!found.destroyed, "a destroyed stream is not used");
  demand(found.context == current_context(), "a stream is used in its own context");
  return found;
}

bool Model::has_blocking_capture() const {
  return std::ranges::any_of(streams, [](const OpaqueStream& each) {
    return each.is_blocking && each.capture != nullptr;
  });
}

void Model::run_all() {
  for (OpaqueStream& each : streams) {
    if (each.context == current_context()) {
      each.run_all();
    }
  }
}

const Allocation* Model::find(const void* address, std::size_t bytes) const {
  const auto begin = std::bit_cast<std::uintptr_t>(address);
  const auto next = allocations.upper_bound(begin);
  if (next == allocations.begin()) {
    return nullptr;
  }
  const auto& [start, allocation] = *std::prev(next);
  return begin + bytes <= start + allocation.bytes ? &allocation : nullptr;
}

ContextHandle current_context() {
  const std::vector<ContextHandle>& contexts = this_thread().contexts;
  return contexts.empty() ? nullptr : contexts.back();
}

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

Result in_context(const std::function<Result(Model&)>& body) {
  Model& model = Model::get();
  const ThreadState& thread = this_thread();
  demand(!thread.in_callback, "a user object's destructor makes no driver call");
  static const pid_t process = getpid();
  demand(getpid() == process, "a forked child does not use its parent's driver");
  if (current_context() == nullptr) {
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

Result submit(StreamHandle stream, const Operation& operation) {
  return in_context([&](Model& model) {
    demand(stream != nullptr || !model.has_blocking_capture(),
           "the legacy stream is not used while a blocking one captures");
    model.stream(stream).submit(operation);
    return kDone;
  });
}

}  // namespace kiln::cuda
