// Memory pools and the copy engine.
#include <sys/mman.h>

#include <algorithm>
#include <span>
#include <thread>

#include "tests/amd/double/state.hpp"

namespace hsa_double {
namespace {

constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kPoolBytes = std::size_t{16} << 30;
constexpr std::size_t kPoisonedBytes = std::size_t{16} << 20;

struct Pool {
  std::uint64_t owner;
  hsa_amd_segment_t segment;
  std::uint32_t flags;
  bool can_allocate;
};

constexpr std::uint32_t kFine = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
constexpr std::uint32_t kCoarse = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
constexpr std::uint32_t kKernarg = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;

/// A pool's handle is its place here plus 1. No agent's first pool is the one that a launcher
/// wants.
constexpr auto kPools = std::to_array<Pool>({
    {kCpu, HSA_AMD_SEGMENT_GLOBAL, kFine, true},
    {kCpu, HSA_AMD_SEGMENT_GLOBAL, kFine | kKernarg, true},
    {kGpus[0], HSA_AMD_SEGMENT_GROUP, 0, false},
    {kGpus[0], HSA_AMD_SEGMENT_GLOBAL, kCoarse, true},
    {kGpus[1], HSA_AMD_SEGMENT_GLOBAL, kCoarse, false},
    {kGpus[1], HSA_AMD_SEGMENT_GLOBAL, kCoarse, true},
});

const Pool& pool_of(hsa_amd_memory_pool_t pool) {
  require(pool.handle - 1 < kPools.size(), "no such memory pool: {:#x}", pool.handle);
  return kPools[pool.handle - 1];
}

/// With a page that nothing may touch on either side.
std::size_t mapped_bytes(std::size_t bytes) {
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes + 2 * kPageBytes;
}

std::size_t bytes_in_use(hsa_amd_memory_pool_t pool) {
  std::size_t total = 0;
  for (const auto& [address, allocation] : state().allocations) {
    total += allocation->pool == pool.handle ? allocation->bytes : 0;
  }
  return total;
}

const std::shared_ptr<Allocation>& allocation_at(const void* address) {
  const auto found = state().allocations.find(static_cast<const std::byte*>(address));
  require(found != state().allocations.end(), "{} is not the start of an allocation", address);
  return found->second;
}

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
  bool fails;
  std::vector<std::shared_ptr<Allocation>> allocations;
  std::vector<std::shared_ptr<Signal>> dependencies;
  std::shared_ptr<Signal> completion;
};

void run_copy(std::unique_ptr<Copy> copy) {
  Lock lock(state().mutex);
  for (const auto& dependency : copy->dependencies) {
    state().changed.wait(lock, [&] { return dependency->value == 0; });
    require(!dependency->lacks_release, "a copy follows kernels with no system-scope release");
  }
  lag(lock);
  if (copy->fails) {
    copy->completion->value = -1;
  } else {
    std::memcpy(copy->to, copy->from, copy->bytes);
    --copy->completion->value;
  }
  copy.reset();
  state().changed.notify_all();
}

}  // namespace

std::shared_ptr<Allocation> reach(std::uint64_t agent, const void* address, std::size_t bytes,
                                  std::string_view what) {
  const auto* start = static_cast<const std::byte*>(address);
  const auto after = state().allocations.upper_bound(start);
  require(after != state().allocations.begin(), "{} is outside every allocation", what);
  const std::shared_ptr<Allocation>& allocation = std::prev(after)->second;
  require(start + bytes <= allocation->data + allocation->bytes, "{} is outside every allocation",
          what);
  require(allocation->is_open_to(agent), "{} is in memory that agent {:#x} can't reach", what,
          agent);
  return allocation;
}

}  // namespace hsa_double

using namespace hsa_double;

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*callback)(hsa_amd_memory_pool_t memory_pool, void* data),
    void* data) {
  enter();
  hsa_status_t status = HSA_STATUS_SUCCESS;
  for (std::size_t index = 0; index < kPools.size() && status == HSA_STATUS_SUCCESS; ++index) {
    if (kPools[index].owner == agent.handle) {
      status = callback({index + 1}, data);
    }
  }
  return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t memory_pool,
                                          hsa_amd_memory_pool_info_t attribute, void* value) {
  const Lock lock = enter();
  const Pool& pool = pool_of(memory_pool);
  switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return answer(value, pool.segment);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
      require(pool.segment == HSA_AMD_SEGMENT_GLOBAL, "only a global pool has flags");
      return answer(value, pool.flags);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return answer(value, kPoolBytes);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED:
      return answer(value, pool.can_allocate);
    default:
      violation("an unknown pool attribute");
  }
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t memory_pool, size_t size,
                                          uint32_t flags, void** ptr) {
  const Lock lock = enter();
  const Pool& pool = pool_of(memory_pool);
  require(pool.can_allocate, "an allocation from a pool that allows none");
  require(size != 0 && flags == 0, "an allocation of no bytes, or with reserved flags");
  if (size > kPoolBytes) {
    return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  }
  if (size > kPoolBytes - bytes_in_use(memory_pool)) {
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  void* mapping = mmap(nullptr, mapped_bytes(size), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  std::byte* data = static_cast<std::byte*>(mapping) + kPageBytes;
  if (mapping == MAP_FAILED || mprotect(data, size, PROT_READ | PROT_WRITE) != 0) {
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  std::memset(data, 0xFF, std::min(size, kPoisonedBytes));
  state().allocations[data] = std::make_shared<Allocation>(
      Allocation{data, size, memory_pool.handle, pool.owner, (pool.flags & kKernarg) != 0});
  return answer(ptr, data);
}

hsa_status_t hsa_amd_memory_pool_free(void* ptr) {
  const Lock lock = enter();
  const std::shared_ptr<Allocation>& allocation = allocation_at(ptr);
  require(allocation.use_count() == 1, "memory freed while in use");
  require(!allocation->is_attached, "attached memory is detached, not freed");
  if (allocation->exported.bytes != 0) {
    close(allocation->exported.descriptor);
  }
  munmap(allocation->data - kPageBytes, mapped_bytes(allocation->bytes));
  state().allocations.erase(static_cast<const std::byte*>(ptr));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_create(void* ptr, size_t len, hsa_amd_ipc_memory_t* handle) {
  const Lock lock = enter();
  Allocation& allocation = *allocation_at(ptr);
  require(len == allocation.bytes && allocation.owner != kCpu && !allocation.is_attached,
          "only the whole of a GPU's own allocation is shared");
  if (allocation.exported.bytes == 0) {
    allocation.exported = kiln::test::make_shareable(ptr, len);
  }
  *handle = {};
  return answer(handle, allocation.exported);
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t* handle, size_t len,
                                       uint32_t num_agents, const hsa_agent_t* mapping_agents,
                                       void** mapped_ptr) {
  const Lock lock = enter();
  kiln::test::PagesHandle pages;
  std::memcpy(static_cast<void*>(&pages), handle, sizeof pages);
  require(num_agents == 1 && pages.process != getpid(),
          "one GPU attaches another process's memory");
  auto* data = static_cast<std::byte*>(len == pages.bytes ? open_pages(pages) : nullptr);
  if (data == nullptr) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  state().allocations[data] = std::make_shared<Allocation>(
      Allocation{.data = data, .bytes = len, .owner = mapping_agents->handle, .is_attached = true});
  return answer(mapped_ptr, data);
}

hsa_status_t hsa_amd_ipc_memory_detach(void* mapped_ptr) {
  const Lock lock = enter();
  const std::shared_ptr<Allocation>& allocation = allocation_at(mapped_ptr);
  require(allocation->is_attached && allocation.use_count() == 1,
          "memory detached while in use, or never attached");
  munmap(mapped_ptr, allocation->bytes);
  state().allocations.erase(static_cast<const std::byte*>(mapped_ptr));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t num_agents, const hsa_agent_t* agents,
                                         const uint32_t* flags, const void* ptr) {
  const Lock lock = enter();
  require(num_agents != 0 && agents != nullptr && flags == nullptr,
          "access is allowed to no agent, or with reserved flags");
  Allocation& allocation = *allocation_at(ptr);
  allocation.guests.clear();
  for (const hsa_agent_t agent : std::span(agents, num_agents)) {
    require(agent.handle != kCpu || allocation.owner == kCpu, "the CPU can't reach a GPU's memory");
    allocation.guests.insert(agent.handle);
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void* dst, hsa_agent_t dst_agent, const void* src,
                                       hsa_agent_t src_agent, size_t size, uint32_t num_dep_signals,
                                       const hsa_signal_t* dep_signals,
                                       hsa_signal_t completion_signal) {
  const Lock lock = enter();
  auto copy = std::make_unique<Copy>(Copy{dst, src, size, should_fail("copy")});
  for (const hsa_agent_t agent : {dst_agent, src_agent}) {
    copy->allocations.push_back(reach(agent.handle, dst, size, "a copy's destination"));
    copy->allocations.push_back(reach(agent.handle, src, size, "a copy's source"));
  }
  const auto to = reinterpret_cast<std::uintptr_t>(dst);
  const auto from = reinterpret_cast<std::uintptr_t>(src);
  require(to + size <= from || from + size <= to, "a copy overlaps itself");
  for (const hsa_signal_t dependency : std::span(dep_signals, num_dep_signals)) {
    copy->dependencies.push_back(state().signals.at(dependency.handle));
  }
  copy->completion = state().signals.at(completion_signal.handle);
  copy->completion->completes_copy = true;
  // A copy of no bytes succeeds and never completes its signal.
  if (size != 0) {
    std::thread(run_copy, std::move(copy)).detach();
  }
  return HSA_STATUS_SUCCESS;
}
