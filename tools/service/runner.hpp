// The routes that use the device.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "cache/memory_cache.hpp"
#include "kiln/io.hpp"
#include "kiln/jit.hpp"
#include "tools/service/device_thread.hpp"
#include "tools/service/residents.hpp"
#include "tools/service/run_request.hpp"
#include "tools/service/settings.hpp"
#include "tools/service/workers.hpp"

namespace kiln::service {

/// Any thread may use it. Tensors come and go as the bytes of a .safetensors file.
class Runner {
 public:
  Runner(const Settings& settings, const Device& device, Workers& workers);

  std::string run(RunRequest request);

  /// Makes each tensor resident under its own name, or the only one under `name` if that is given.
  /// Returns what it stored.
  Residents::Tensors store(std::string file, const std::string& name);
  std::string fetch(const std::string& name);

  Residents& residents() { return residents_; }
  const Device& device() const { return device_; }
  /// What to compile for to run there, which for the emulator is not the GPU's name.
  std::string target() const;

  /// Empty unless the device has failed for good.
  std::string failure() const;
  std::string metrics() const;

 private:
  struct Loaded {
    ir::Graph graph;
    Function function;
  };

  std::shared_ptr<const Loaded> load(const RunRequest& request);
  void on_device(const std::function<void()>& task);
  void recover(const Error& error);
  void check_reply_size(std::uint64_t bytes) const;

  const Settings& settings_;
  Device device_;
  Workers& workers_;
  cache::MemoryCache<std::shared_ptr<const Loaded>> programs_;
  Residents residents_;
  mutable std::mutex failure_mutex_;
  std::string failure_;
  DeviceThread thread_;
};

}  // namespace kiln::service
