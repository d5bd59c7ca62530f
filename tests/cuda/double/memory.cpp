// The double's memory and copies.
#include <sys/mman.h>

#include <bit>
#include <cstring>

#include "tests/cuda/double/model.hpp"

namespace kiln::cuda {
namespace {

using Kind = Allocation::Kind;

constexpr std::size_t kMostHostBytes = std::size_t{8} << 30;

Result map_memory(Address* address, std::size_t bytes, Kind kind) {
  return unsafe_in_capture([&](Model& model) {
    demand(bytes > 0, "an allocation has bytes");
    std::size_t& in_use = model.allocated_bytes[current_context()->device];
    if (kind == Kind::device ? bytes > Model::kMemoryBytes - in_use : bytes > kMostHostBytes) {
      return Result::out_of_memory;
    }
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    demand(pages != MAP_FAILED, "the host has address space");
    *address = std::bit_cast<Address>(pages);
    model.allocations[*address] = {kind, bytes};
    in_use += kind == Kind::device ? bytes : 0;
    return kDone;
  });
}

/// Only cuMemFree waits for the work in flight.
Result unmap_memory(Address address, Kind kind) {
  return unsafe_in_capture([&](Model& model) {
    if (kind == Kind::device) {
      model.run_all();
    }
    const auto entry = model.allocations.extract(address);
    demand(!entry.empty(), "memory is freed once");
    const Allocation& freed = entry.mapped();
    demand(freed.kind == kind || (freed.kind == Kind::unified && kind == Kind::device),
           "memory is freed by the call for its kind");
    demand(freed.context == current_context(), "memory is freed in its own context");
    munmap(std::bit_cast<void*>(address), freed.bytes);
    if (freed.exported.bytes != 0) {
      close(freed.exported.descriptor);
    }
    model.allocated_bytes[freed.context->device] -= freed.kind == Kind::device ? freed.bytes : 0;
    model.counts.imports_open -= kind == Kind::imported ? 1 : 0;
    return kDone;
  });
}

/// Those of `known` must be the driver's memory when the copy runs.
Result submit_copy(void* to, const void* from, std::size_t bytes, std::vector<Address> known,
                   StreamHandle stream) {
  return submit(stream, [=, known = std::move(known)] {
    for (const Address address : known) {
      demand(Model::get().is_mapped(std::bit_cast<void*>(address), bytes), "a copy is in bounds");
    }
    std::memcpy(to, from, bytes);
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return in_context([&](Model& model) {
    *total = Model::kMemoryBytes;
    return answer(free, *total - model.allocated_bytes[current_context()->device]);
  });
}

Result cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return map_memory(address, bytes, Kind::device);
}

Result cuMemAllocManaged(Address* address, std::size_t bytes, unsigned flags) {
  demand(flags == kAttachGlobal, "unified memory is open to every stream");
  return map_memory(address, bytes, Kind::unified);
}

Result cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  demand((flags & kHostAllocDeviceMap) != 0, "pinned memory is mapped for kernels");
  Address address = 0;
  const Result result = map_memory(&address, bytes, Kind::pinned);
  *pointer = std::bit_cast<void*>(address);
  return result;
}

Result cuMemFree_v2(Address address) {
  return unmap_memory(address, Kind::device);
}

Result cuMemFreeHost(void* pointer) {
  return unmap_memory(std::bit_cast<Address>(pointer), Kind::pinned);
}

Result cuMemGetAddressRange_v2(Address* base, std::size_t* bytes, Address address) {
  return in_context([&](Model& model) {
    demand(model.allocations.contains(address), "the start of an allocation is asked about");
    *base = address;
    return answer(bytes, model.allocations[address].bytes);
  });
}

Result cuIpcGetMemHandle(SharedMemoryHandle* handle, Address address) {
  return unsafe_in_capture([&](Model& model) {
    demand(model.allocations.contains(address), "the start of an allocation is shared");
    Allocation& shared = model.allocations[address];
    demand(shared.kind == Kind::device, "only device memory is shared");
    demand(shared.bytes % (std::size_t{2} << 20) == 0, "shared memory has no neighbours");
    if (shared.exported.bytes == 0) {
      shared.exported = test::make_shareable(std::bit_cast<void*>(address), shared.bytes);
    }
    *handle = {};
    std::memcpy(handle->bytes.data(), &shared.exported, sizeof shared.exported);
    return kDone;
  });
}

Result cuIpcOpenMemHandle_v2(Address* address, SharedMemoryHandle handle, unsigned flags) {
  return unsafe_in_capture([&](Model& model) {
    test::PagesHandle pages;
    std::memcpy(static_cast<void*>(&pages), handle.bytes.data(), sizeof pages);
    demand(flags == kLazyPeerAccess, "shared memory is opened with lazy peer access");
    if (pages.process == getpid()) {
      return kInvalidContext;
    }
    *address = std::bit_cast<Address>(test::open_pages(pages));
    if (*address == 0) {
      return kInvalidValue;
    }
    model.allocations[*address] = {Kind::imported, pages.bytes};
    ++model.counts.imports_open;
    return kDone;
  });
}

Result cuIpcCloseMemHandle(Address address) {
  return unmap_memory(address, Kind::imported);
}

Result cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, StreamHandle stream) {
  return submit_copy(std::bit_cast<void*>(to), from, bytes, {to}, stream);
}

Result cuMemcpyDtoHAsync_v2(void* to, Address from, std::size_t bytes, StreamHandle stream) {
  return submit_copy(to, std::bit_cast<void*>(from), bytes, {from}, stream);
}

Result cuMemcpyAsync(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  return submit_copy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes, {to, from},
                     stream);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace kiln::cuda
