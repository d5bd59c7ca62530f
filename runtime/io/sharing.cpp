// The text by which another process opens a tensor: one JSON object.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <random>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/json.hpp"
#include "kiln/memory.hpp"
#include "runtime/access.hpp"
#include "runtime/ledger.hpp"

namespace kiln {
namespace runtime {
namespace {

constexpr int kHandleVersion = 1;
constexpr std::size_t kMostHandleBytes = 4096;

struct SharedHandle {
  std::string device;
  std::string pci_address;
  std::uint64_t process = 0;
  std::uint64_t number = 0;  ///< Of the buffer, among those that the process has shared.
  std::string memory;        ///< From Device::export_memory.
  std::int64_t bytes = 0;
  std::int64_t offset = 0;  ///< In bytes.
  DType dtype = f32;
  Shape shape;
  Shape strides;
};

/// Tells this process from any other, even one that has had its ID or was forked from it.
std::uint64_t process_token() {
  static const std::uint64_t drawn = std::uint64_t{std::random_device()()} << 32U;
  return drawn | static_cast<std::uint32_t>(getpid());
}

/// What this process has shared. Drivers refuse to open memory in the process that exported it.
class SharedBuffers {
 public:
  static SharedBuffers& get() {
    static const Immortal<SharedBuffers> instance;
    return *instance;
  }

  struct Entry {
    std::weak_ptr<Buffer> buffer;
    Device* device = nullptr;
    std::int64_t bytes = 0;
  };

  std::uint64_t add(const TensorData& tensor, std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const auto& known) { return known.second.buffer.expired(); });
    for (const auto& [number, entry] : entries_) {
      if (!entry.buffer.owner_before(tensor.buffer) && !tensor.buffer.owner_before(entry.buffer)) {
        return number;
      }
    }
    entries_[++count_] = {tensor.buffer, tensor.device, bytes};
    return count_;
  }

  Entry find(std::uint64_t number) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(number);
    return found != entries_.end() ? found->second : Entry{};
  }

 private:
  std::mutex mutex_;
  std::uint64_t count_ = 0;
  std::map<std::uint64_t, Entry> entries_;
};

[[noreturn]] void fail_bad_handle(std::string_view why) {
  fail(ErrorKind::argument, "open_shared: this is not a handle from share: {}", why);
}

std::string handle_to_text(const SharedHandle& handle) {
  const nlohmann::json object = {
      {"kiln_tensor", kHandleVersion},
      {"device", handle.device},
      {"pci_address", handle.pci_address},
      {"process", handle.process},
      {"number", handle.number},
      {"memory", std::vector<std::uint8_t>(handle.memory.begin(), handle.memory.end())},
      {"bytes", handle.bytes},
      {"offset", handle.offset},
      {"dtype", dtype_name(handle.dtype)},
      {"shape", handle.shape},
      {"strides", handle.strides}};
  return object.dump();
}

SharedHandle handle_from_text(std::string_view text) {
  if (text.size() > kMostHandleBytes) {
    fail_bad_handle("it is too long");
  }
  try {
    const nlohmann::json object = nlohmann::json::parse(text);
    if (const int version = whole_number<int>(object.at("kiln_tensor"));
        version != kHandleVersion) {
      fail(ErrorKind::argument, "open_shared: the handle is of version {}, and this Kiln reads {}",
           version, kHandleVersion);
    }
    const auto memory = whole_numbers<std::uint8_t>(object.at("memory"));
    const std::optional<DType> dtype = parse_dtype(object.at("dtype").get<std::string>());
    if (!dtype) {
      fail_bad_handle("its dtype is unknown");
    }
    return {.device = object.at("device"),
            .pci_address = object.at("pci_address"),
            .process = whole_number<std::uint64_t>(object.at("process")),
            .number = whole_number<std::uint64_t>(object.at("number")),
            .memory = {memory.begin(), memory.end()},
            .bytes = whole_number<std::int64_t>(object.at("bytes")),
            .offset = whole_number<std::int64_t>(object.at("offset")),
            .dtype = *dtype,
            .shape = whole_numbers<std::int64_t>(object.at("shape")),
            .strides = whole_numbers<std::int64_t>(object.at("strides"))};
  } catch (const nlohmann::json::exception& error) {
    fail_bad_handle(error.what());
  }
}

/// A GPU's number depends on what a process was allowed to see, so its place on the bus decides.
Device& device_for(const SharedHandle& handle, const std::optional<kiln::Device>& chosen) {
  const auto fits = [&](const kiln::Device& device) {
    return Access::of(device).pci_address() == handle.pci_address;
  };
  if (chosen && !fits(*chosen)) {
    fail(ErrorKind::argument, "open_shared: the tensor is on the sender's {}, which is not {}",
         handle.device, chosen->name());
  }
  if (chosen || handle.pci_address.empty()) {
    return Access::of(chosen ? *chosen : kiln::Device(handle.device));
  }
  const std::vector<kiln::Device> present = devices();
  const auto found = std::ranges::find_if(present, fits);
  if (found == present.end()) {
    fail(ErrorKind::unavailable,
         "open_shared: the tensor is on the GPU at {}, which this process does not see",
         handle.pci_address);
  }
  return Access::of(*found);
}

}  // namespace
}  // namespace runtime

std::string share(const Tensor& tensor) {
  const runtime::TensorData& data = runtime::Access::of(tensor);
  if (data.memory != MemoryKind::shared) {
    fail(ErrorKind::argument,
         "share: the tensor is in {} memory; make it with MemoryKind::shared, by Tensor::empty or "
         "Tensor::to",
         runtime::memory_kind_name(data.memory));
  }
  const auto* own = dynamic_cast<const runtime::ListedBuffer*>(data.buffer.get());
  if (own == nullptr) {
    fail(ErrorKind::argument, "share: the tensor is another process's; pass its handle on instead");
  }
  const auto bytes = static_cast<std::int64_t>(data.storage.end - data.storage.begin);
  const std::int64_t offset =
      static_cast<std::byte*>(data.address) - static_cast<std::byte*>(own->address());
  return runtime::handle_to_text({.device = data.device->name(),
                                  .pci_address = data.device->pci_address(),
                                  .process = runtime::process_token(),
                                  .number = runtime::SharedBuffers::get().add(data, bytes),
                                  .memory = data.device->export_memory(*own),
                                  .bytes = bytes,
                                  .offset = data.size > 0 ? offset : 0,
                                  .dtype = data.dtype,
                                  .shape = data.shape,
                                  .strides = data.strides});
}

Tensor open_shared(std::string_view handle, const std::optional<Device>& device) {
  using runtime::Access;
  const runtime::SharedHandle read = runtime::handle_from_text(handle);
  if (read.offset < 0 || read.offset > read.bytes) {
    runtime::fail_bad_handle("its offset is outside its memory");
  }
  runtime::Device* owner = nullptr;
  std::shared_ptr<runtime::Buffer> buffer;
  if (read.process == runtime::process_token()) {
    const runtime::SharedBuffers::Entry entry = runtime::SharedBuffers::get().find(read.number);
    buffer = entry.buffer.lock();
    if (!buffer) {
      fail(ErrorKind::argument, "open_shared: the tensor has been released");
    }
    if (entry.bytes != read.bytes) {
      runtime::fail_bad_handle("its size is not its memory's");
    }
    owner = entry.device;
    if (device && &Access::of(*device) != owner) {
      fail(ErrorKind::argument, "open_shared: the tensor is this process's own, on {} and not {}",
           owner->name(), device->name());
    }
  } else {
    owner = &runtime::device_for(read, device);
    buffer = owner->import_memory(read.memory, read.bytes);
  }
  const Tensor view = Tensor::borrow(static_cast<std::byte*>(buffer->address()) + read.offset,
                                     read.shape, read.strides, read.dtype, Access::wrap(*owner));
  auto data = std::make_shared<runtime::TensorData>(Access::of(view));
  const auto begin = reinterpret_cast<std::uintptr_t>(buffer->address());
  data->storage = {begin, begin + read.bytes};
  if (data->touched.begin < data->storage.begin || data->touched.end > data->storage.end) {
    runtime::fail_bad_handle("its shape reaches outside its memory");
  }
  data->memory = MemoryKind::shared;
  data->buffer = std::move(buffer);
  return Access::wrap(std::move(data));
}

}  // namespace kiln
