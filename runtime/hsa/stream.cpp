#include "runtime/hsa/stream.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"

namespace kiln::runtime::hsa {
namespace {

constexpr std::size_t kStagingBytes = std::size_t{4} << 20;

class SignalEvent final : public Event {
 public:
  SignalEvent(Gpu& gpu, std::shared_ptr<const Signal> signal)
      : gpu_(gpu), signal_(std::move(signal)) {}

  const Gpu& gpu() const { return gpu_; }
  const std::shared_ptr<const Signal>& signal() const { return signal_; }

  void synchronize() override { signal_->wait_for(0); }

  bool is_done() override {
    gpu_.poll_for_failure();
    return signal_->value() == 0;
  }

  double seconds_since(const Event& start) const override {
    const auto ticks =
        static_cast<std::int64_t>(timestamp() - static_cast<const SignalEvent&>(start).timestamp());
    return static_cast<double>(ticks) / static_cast<double>(gpu_.ticks_per_second());
  }

 private:
  std::uint64_t timestamp() const {
    DispatchTime time = {};
    check(api().hsa_amd_profiling_get_dispatch_time(gpu_.agent(), signal_->handle(), &time),
          "read an event's time");
    return time.end;
  }

  Gpu& gpu_;
  std::shared_ptr<const Signal> signal_;
};

}  // namespace

QueueStream::QueueStream(Device& device, Gpu& gpu, Reclaimer& reclaimer)
    : device_(device),
      gpu_(gpu),
      reclaimer_(reclaimer),
      fault_record_(gpu, Memory::Place::host, sizeof(FaultRecord)),
      queue_(std::make_shared<Queue>(gpu)) {
  new (fault_record_.data()) FaultRecord{};
  reclaimer_.add_queue(queue_);
}

QueueStream::~QueueStream() {
  try {
    queue_->drain();
  } catch (const Error& error) {
    // The device has stopped, and its next use says so.
    logging::debug("{}", error.what());
  }
}

void QueueStream::launch(const Kernel& kernel, const LaunchShape& shape,
                         std::span<const std::byte> arguments) {
  queue_->dispatch(std::array{KernelLaunch{&kernel, shape, arguments}});
}

void QueueStream::launch_together(std::span<const KernelLaunch> launches) {
  queue_->dispatch(launches);
}

QueueStream::Staging& QueueStream::next_staging() {
  Staging& staging = staging_[staging_turn_++ % staging_.size()];
  if (!staging.memory) {
    staging.memory.emplace(gpu_, Memory::Place::host, kStagingBytes);
  }
  if (staging.last_copy) {
    staging.last_copy->wait_for(0);
  }
  return staging;
}

void QueueStream::copy_to_device(void* to, const void* from, std::size_t bytes) {
  const std::scoped_lock lock(staging_mutex_);
  for (std::size_t offset = 0; offset < bytes; offset += kStagingBytes) {
    const std::size_t size = std::min(kStagingBytes, bytes - offset);
    Staging& staging = next_staging();
    std::memcpy(staging.memory->data(), static_cast<const std::byte*>(from) + offset, size);
    staging.last_copy =
        queue_->copy(static_cast<std::byte*>(to) + offset, staging.memory->data(), size);
  }
}

void QueueStream::copy_to_host(void* to, const void* from, std::size_t bytes) {
  const std::scoped_lock lock(staging_mutex_);
  const auto size_at = [&](std::size_t offset) { return std::min(kStagingBytes, bytes - offset); };
  const auto fetch = [&](std::size_t offset) -> Staging* {
    if (offset >= bytes) {
      return nullptr;
    }
    Staging& staging = next_staging();
    staging.last_copy = queue_->copy(staging.memory->data(),
                                     static_cast<const std::byte*>(from) + offset, size_at(offset));
    return &staging;
  };
  std::size_t offset = 0;
  for (const Staging* current = fetch(0); current != nullptr; offset += kStagingBytes) {
    const Staging* next = fetch(offset + kStagingBytes);
    current->last_copy->wait_for(0);
    std::memcpy(static_cast<std::byte*>(to) + offset, current->memory->data(), size_at(offset));
    current = next;
  }
}

void QueueStream::copy_on_device(void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) {
    queue_->copy(to, from, bytes);
  }
}

std::shared_ptr<Event> QueueStream::record() {
  return std::make_shared<SignalEvent>(gpu_, queue_->mark());
}

void QueueStream::wait(const Event& event) {
  const auto* own = dynamic_cast<const SignalEvent*>(&event);
  if (own == nullptr || &own->gpu() != &gpu_) {
    fail(ErrorKind::argument, "a stream of {} can wait only for that device's events", gpu_.name());
  }
  queue_->hold_until(own->signal());
}

void QueueStream::synchronize() {
  queue_->drain();
  raise_fault(*fault_record());
}

FaultRecord* QueueStream::fault_record() {
  return reinterpret_cast<FaultRecord*>(fault_record_.data());
}

void* QueueStream::lock_workspace(std::size_t bytes) {
  std::unique_lock lock(workspace_mutex_);
  if (!workspace_ || bytes > workspace_bytes_) {
    workspace_.reset();
    workspace_ = reclaimer_.allocate(bytes, queue_.get());
    workspace_bytes_ = bytes;
  }
  lock.release();
  return workspace_->address();
}

void QueueStream::drop_workspace() {
  if (const std::unique_lock lock(workspace_mutex_, std::try_to_lock); lock) {
    workspace_.reset();
  }
}

}  // namespace kiln::runtime::hsa
