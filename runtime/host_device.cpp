#include "runtime/host_device.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <limits>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "runtime/host_sharing.hpp"

namespace kiln::runtime {
namespace {

class HostEvent final : public Event {
 public:
  void synchronize() override {}
  bool is_done() override { return true; }

  double seconds_since(const Event& start) const override {
    return std::chrono::duration<double>(time_ - static_cast<const HostEvent&>(start).time_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

}  // namespace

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

  void drop_idle_workspace() {
    if (const std::unique_lock lock(workspace_mutex_, std::try_to_lock); lock) {
      workspace_.reset();
    }
  }

 private:
  HostDevice& device_;
  HostDevice::Workspace policy_;
  std::shared_ptr<FaultRecord> faults_;
  std::mutex workspace_mutex_;
  std::shared_ptr<Buffer> workspace_;
  std::size_t workspace_bytes_ = 0;
};

HostDevice::HostDevice(std::string name, Target target, Workspace workspace)
    : name_(std::move(name)),
      target_(std::move(target)),
      workspace_(workspace),
      memory_bytes_(static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE)),
      default_stream_(HostDevice::create_stream()) {}

std::size_t HostDevice::free_bytes() const {
  // Unlike the count of free pages, this includes the file cache that the system would give up.
  std::ifstream figures("/proc/meminfo");
  std::string figure;
  for (std::size_t kibibytes = 0; figures >> figure >> kibibytes;) {
    if (figure == "MemAvailable:") {
      return std::min(kibibytes << 10U, memory_bytes_);
    }
    figures.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return Device::free_bytes();
}

void HostDevice::release_cached() {
  const Activity activity;
  for (const std::shared_ptr<HostStream>& stream : streams_.list()) {
    stream->drop_idle_workspace();
  }
}

std::shared_ptr<Buffer> HostDevice::allocate(std::size_t bytes,
                                             const std::shared_ptr<Stream>& /*stream*/) {
  return allocate_private(MemoryKind::device, bytes);
}

std::shared_ptr<Buffer> HostDevice::allocate_as(MemoryKind kind, std::size_t bytes) {
  return kind == MemoryKind::shared ? allocate_shared_file(*this, bytes)
                                    : allocate_private(kind, bytes);
}

std::string HostDevice::export_memory(const Buffer& buffer) {
  return export_shared_file(buffer);
}

std::shared_ptr<Buffer> HostDevice::import_memory(std::string_view exported, std::size_t bytes) {
  return import_shared_file(exported, bytes);
}

std::shared_ptr<Stream> HostDevice::create_stream() {
  const Activity activity;
  const std::scoped_lock lock(mutex_);
  std::erase_if(fault_records_, [](const std::shared_ptr<FaultRecord>& record) {
    return record.use_count() == 1 && !record->has_news();
  });
  fault_records_.push_back(std::make_shared<FaultRecord>());
  auto stream = std::make_shared<HostStream>(*this, workspace_, fault_records_.back());
  streams_.add(stream);
  return stream;
}

std::shared_ptr<Stream> HostDevice::borrow_stream(void* /*handle*/) {
  fail(ErrorKind::argument, "device {} has no streams to borrow; only CUDA devices do", name_);
}

void HostDevice::synchronize() {
  const Activity activity;
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<FaultRecord>& record : fault_records_) {
    raise_fault(*record);
  }
}

}  // namespace kiln::runtime
