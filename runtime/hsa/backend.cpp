#include "runtime/hsa/backend.hpp"

#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "runtime/exported.hpp"
#include "runtime/hsa/gpu.hpp"
#include "runtime/hsa/kernel.hpp"
#include "runtime/hsa/reclaimer.hpp"
#include "runtime/hsa/stream.hpp"

namespace kiln::runtime {
namespace hsa {
namespace {

/// Opening it takes the allocation's whole size.
struct ExportedMemory {
  SharedMemoryHandle handle;
  std::uint64_t bytes;
};

class HipDevice final : public Device {
 public:
  explicit HipDevice(Gpu& gpu)
      : gpu_(gpu),
        target_(parse_target(gpu.text_info(AgentInfo::name))),
        reclaimer_(gpu, ledger()),
        default_stream_(HipDevice::create_stream()) {}

  const std::string& name() const override { return gpu_.name(); }
  std::string description() const override { return gpu_.text_info(AgentInfo::product_name); }
  const Target& target() const override { return target_; }
  std::size_t memory_bytes() const override { return gpu_.memory_bytes(); }

  std::size_t free_bytes() const override {
    gpu_.check_not_forked();
    std::uint64_t bytes = 0;
    const Status status = api().hsa_agent_get_info(gpu_.agent(), AgentInfo::free_memory, &bytes);
    return status == Status::success ? bytes : Device::free_bytes();
  }

  std::string pci_address() const override {
    const auto place = gpu_.info<std::uint32_t>(AgentInfo::bus_address);
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", gpu_.info<std::uint32_t>(AgentInfo::bus_domain),
                       place >> 8U & 0xffU, place >> 3U & 0x1fU, place & 7U);
  }

  std::shared_ptr<Buffer> allocate(std::size_t bytes,
                                   const std::shared_ptr<Stream>& stream) override {
    ensure(&stream->device() == this, "memory is allocated for a stream of the same device");
    return reclaimer_.allocate(bytes, &static_cast<QueueStream&>(*stream).queue());
  }

  std::shared_ptr<Buffer> allocate_for_any_stream(std::size_t bytes) override {
    return reclaimer_.allocate(bytes, nullptr);
  }

  std::shared_ptr<Buffer> allocate_as(MemoryKind kind, std::size_t bytes) override {
    return reclaimer_.allocate(bytes, nullptr, kind);
  }

  void release_cached() override {
    gpu_.throw_if_failed();
    for (const auto& stream : streams_.list()) {
      stream->drop_workspace();
    }
    reclaimer_.free_all();
  }

  std::string export_memory(const Buffer& buffer) override {
    gpu_.throw_if_failed();
    ExportedMemory exported = {.bytes = static_cast<const ListedBuffer&>(buffer).bytes()};
    check(api().hsa_amd_ipc_memory_create(buffer.address(), exported.bytes, &exported.handle),
          "share memory");
    return exported_bytes(exported);
  }

  std::shared_ptr<Buffer> import_memory(std::string_view exported, std::size_t bytes) override {
    gpu_.throw_if_failed();
    const auto memory = exported_as<ExportedMemory>(exported);
    check_imported_size(bytes, memory.bytes);
    const Agent agent = gpu_.agent();
    void* address = nullptr;
    check(api().hsa_amd_ipc_memory_attach(&memory.handle, memory.bytes, 1, &agent, &address),
          "open another process's tensor, which that process must still hold");
    return reclaimer_.adopt_mapping({address, [this](void* mapped) {
                                       if (!gpu_.failed()) {
                                         api().hsa_amd_ipc_memory_detach(mapped);
                                       }
                                     }});
  }

  std::shared_ptr<Kernel> load(const Binary& binary, const std::string& entry) override {
    gpu_.throw_if_failed();
    reclaimer_.collect();
    return reclaimer_.adopt(std::make_unique<LoadedKernel>(gpu_, target_, binary.code, entry));
  }

  const std::shared_ptr<Stream>& default_stream() override { return default_stream_; }

  std::shared_ptr<Stream> create_stream() override {
    auto stream = std::make_shared<QueueStream>(*this, gpu_, reclaimer_);
    streams_.add(stream);
    return stream;
  }

  std::shared_ptr<Stream> borrow_stream(void* /*handle*/) override {
    fail(
        ErrorKind::unavailable,
        "{} can't borrow a stream: Kiln drives HSA queues, and a hipStream_t does not show its own",
        name());
  }

  void synchronize() override {
    const std::vector<std::shared_ptr<QueueStream>> streams = streams_.list();
    // All of the work is waited for before any fault is thrown.
    for (const auto& stream : streams) {
      stream->queue().drain();
    }
    reclaimer_.collect();
    for (const auto& stream : streams) {
      stream->synchronize();
    }
  }

 private:
  Gpu& gpu_;
  Target target_;
  Reclaimer reclaimer_;
  WeakList<QueueStream> streams_;
  std::shared_ptr<Stream> default_stream_;
};

}  // namespace
}  // namespace hsa

Discovery discover_hip() {
  try {
    const auto count = static_cast<int>(hsa::agents_of_type(hsa::DeviceType::gpu).size());
    return {count, count == 0 ? "the HSA runtime started, and found no GPU that it supports" : ""};
  } catch (const Error& error) {
    return {0, error.what()};
  }
}

std::unique_ptr<Device> open_hip(int index) {
  const hsa::Agent agent = hsa::agents_of_type(hsa::DeviceType::gpu).at(index);
  // Never freed: the runtime has no way to take back the fault handler that points to it.
  auto* gpu = new hsa::Gpu(fmt::format("hip:{}", index), agent);
  return std::make_unique<hsa::HipDevice>(*gpu);
}

}  // namespace kiln::runtime
