#include "runtime/host_stream.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/error.hpp"

namespace kiln::runtime {
namespace {

class HostEvent final : public Event {
 public:
  void synchronize() override {}

  double seconds_since(const Event& start) const override {
    return std::chrono::duration<double>(time_ - static_cast<const HostEvent&>(start).time_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

class HostStream final : public Stream, public std::enable_shared_from_this<HostStream> {
 public:
  HostStream(HostDevice& device, HostDevice::Workspace policy, std::shared_ptr<FaultRecord> faults)
      : device_(device), policy_(policy), faults_(std::move(faults)) {}

  Device& device() const override { return device_; }

  void launch(const Kernel& kernel, const LaunchShape& shape,
              std::span<const std::byte> arguments) override {
    device_.run(kernel, shape, arguments);
  }

  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    copy_on_device(to, from, bytes);
  }

  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    copy_on_device(to, from, bytes);
  }

  void copy_on_device(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) {
      std::memmove(to, from, bytes);
    }
  }

  std::shared_ptr<Event> record() override { return std::make_shared<HostEvent>(); }
  void wait(const Event& /*event*/) override {}
  void synchronize() override { raise_fault(*faults_); }
  FaultRecord* fault_record() override { return faults_.get(); }

  void* lock_workspace(std::size_t bytes) override {
    std::unique_lock lock(workspace_mutex_);
    if (!workspace_ || workspace_bytes_ < bytes) {
      workspace_.reset();
      workspace_ = device_.allocate(std::max<std::size_t>(bytes, 1), shared_from_this());
      workspace_bytes_ = bytes;
    }
    lock.release();
    return workspace_->address();
  }

  void unlock_workspace() noexcept override {
    if (policy_ == HostDevice::Workspace::fresh) {
      workspace_.reset();
    }
    workspace_mutex_.unlock();
  }

 private:
  HostDevice& device_;
  HostDevice::Workspace policy_;
  std::shared_ptr<FaultRecord> faults_;
  std::mutex workspace_mutex_;
  std::shared_ptr<Buffer> workspace_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

HostDevice::HostDevice(std::string name, Target target, Workspace workspace)
    : name_(std::move(name)),
      target_(std::move(target)),
      workspace_(workspace),
      default_stream_(HostDevice::create_stream()) {}

std::size_t HostDevice::memory_bytes() const {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

std::shared_ptr<Stream> HostDevice::create_stream() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(fault_records_, [](const std::shared_ptr<FaultRecord>& record) {
    return record.use_count() == 1 && !record->has_news();
  });
  fault_records_.push_back(std::make_shared<FaultRecord>());
  return std::make_shared<HostStream>(*this, workspace_, fault_records_.back());
}

std::shared_ptr<Stream> HostDevice::borrow_stream(void* /*handle*/) {
  fail(ErrorKind::argument, "device {} has no streams to borrow; only CUDA devices do", name_);
}

void HostDevice::synchronize() {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<FaultRecord>& record : fault_records_) {
    raise_fault(*record);
  }
}

}  // namespace kiln::runtime
