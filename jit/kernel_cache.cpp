#include "jit/kernel_cache.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <functional>
#include <set>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "cache/disk_store.hpp"
#include "cache/memory_cache.hpp"
#include "cache/shared_entry.hpp"
#include "jit/compile_listeners.hpp"
#include "jit/dump.hpp"
#include "jit/remote/client.hpp"
#include "jit/statistics.hpp"
#include "kiln/options.hpp"
#include "runtime/kernel_resources.hpp"

namespace kiln::detail {
namespace {

using BinaryPointer = std::shared_ptr<const runtime::Binary>;
using KernelPointer = std::shared_ptr<runtime::Kernel>;

/// Part of every key. Change it when `pack_binary` changes.
constexpr std::string_view kFormat = "kernel binary 1";

struct LoadedKernel {
  KernelPointer kernel;
  cache::Key key;  ///< Its binary's.
};

cache::MemoryCache<LoadedKernel>& loaded_kernels() {
  static const Immortal<cache::MemoryCache<LoadedKernel>> loaded(0);
  return *loaded;
}

/// A warm call tells the disk nothing, so these would otherwise look as if nobody used them.
std::set<cache::Key> keys_that_functions_hold() {
  std::set<cache::Key> keys;
  loaded_kernels().for_each([&](const LoadedKernel& loaded) {
    if (loaded.kernel.use_count() > 1) {
      keys.insert(loaded.key);
    }
  });
  return keys;
}

/// What the kernels of one call share.
struct Batch {
  const Target& target;
  std::span<const codegen::KernelSource> sources;
  bool fast_math;

  Options options = kiln::options();
  cache::DiskStore store = cache::DiskStore::of(options);
  Compiler* compiler = installed_compiler(target, options);
  RemoteKernels remote{options, target, sources, fast_math};
  /// A server is asked for one target at a time, and an emulated kernel's is not its program's.
  RemoteKernels remote_emulated{options, emulator_for_cpu(), sources, fast_math};
};

/// One wanted binary, and the ways to get it.
class Request {
 public:
  Request(Batch& batch, const codegen::KernelSource& source)
      : batch_(batch),
        source_(source),
        job_{source.emulated ? emulator_for_cpu() : batch.target, source.text, source.entry,
             batch.fast_math, source.user.get()},
        compiler_(source.emulated ? installed_compiler(job_.target, batch.options)
                                  : batch.compiler),
        remote_(source.emulated ? batch.remote_emulated : batch.remote),
        given_(std::static_pointer_cast<const runtime::Binary>(source.binary)) {
    if (given_ != nullptr) {
      keys_.push_back(cache::Key::of(std::array<std::string_view, 2>{source.entry, source.text}));
    } else if (compiler_ != nullptr) {
      keys_.push_back(binary_key(*compiler_, job_));
    }
    if (has_server()) {
      // What one server sent is not run by a process that names another, or none.
      const cache::Key served = served_key(job_.target, source, batch.fast_math);
      keys_.push_back(
          cache::Key::of(std::array<std::string_view, 2>{served.bytes(), *batch.options.server}));
    }
  }

  const cache::Key& key() const { return keys_.front(); }
  const std::string& entry() const { return job_.entry; }
  /// A binary that came with its source was counted when it was made.
  bool was_a_hit() const { return !was_compiled_ && given_ == nullptr; }

  bool is_on_disk() const {
    return std::ranges::any_of(keys_, [&](const auto& key) { return batch_.store.contains(key); });
  }

  BinaryPointer fetch() {
    if (given_ != nullptr) {
      return given_;
    }
    // It keeps nothing, but lets threads that want one binary at the same time share it.
    static const Immortal<cache::MemoryCache<BinaryPointer>> in_progress(0);
    BinaryPointer binary = in_progress->get(key(), [this] { return from_any_tier(); });
    dump(*binary, job_);
    return binary;
  }

 private:
  bool has_server() const { return !batch_.options.server->empty(); }

  BinaryPointer from_any_tier() {
    for (const cache::Key& key : keys_) {
      if (BinaryPointer binary = unpack_binary(batch_.store.read(key).value_or(""))) {
        logging::debug("found {} for {} in the disk cache", job_.entry, job_.target.name);
        return binary;
      }
    }
    if (compiles_are_delegated()) {
      return std::make_shared<runtime::Binary>(remote_.get(source_));
    }
    BinaryPointer served = has_server() ? from_server() : nullptr;
    return served != nullptr ? served : from_fleet_or_compiler();
  }

  /// Null if the server fails, and this process can do without it.
  BinaryPointer from_server() {
    try {
      auto binary = std::make_shared<runtime::Binary>(remote_.get(source_));
      logging::info("got {} for {} from the server", job_.entry, job_.target.name);
      batch_.store.write(keys_.back(), pack_binary(*binary), keys_that_functions_hold);
      return binary;
    } catch (const Error& error) {
      if (compiler_ == nullptr || *batch_.options.no_compile) {
        fail(error.kind(), "{}, and {}",
             compiler_ == nullptr ? fmt::format("no compiler for {} is installed", job_.target.name)
                                  : "KILN_NO_COMPILE forbids compiling",
             error.what());
      }
      logging::warn_once("server " + *batch_.options.server, "compiling here instead: {}",
                         error.what());
      return nullptr;
    }
  }

  BinaryPointer from_fleet_or_compiler() {
    const bool may_compile = !*batch_.options.no_compile;
    cache::SharedEntry shared(batch_.options, key());
    std::string payload = (may_compile ? shared.read_or_claim() : shared.read()).value_or("");
    BinaryPointer binary = unpack_binary(payload);
    if (binary != nullptr) {
      logging::info("found {} for {} in the remote cache", job_.entry, job_.target.name);
    } else if (may_compile) {
      binary = compile();
      payload = pack_binary(*binary);
      shared.write(payload);
    } else {
      fail(ErrorKind::compile,
           "KILN_NO_COMPILE forbids compiling, and the cache lacks kernel {} for {} (key {})",
           job_.entry, job_.target.name, key().hex());
    }
    batch_.store.write(key(), payload, keys_that_functions_hold);
    return binary;
  }

  BinaryPointer compile() {
    const auto start = std::chrono::steady_clock::now();
    auto binary = std::make_shared<runtime::Binary>(compiler_->compile(job_));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    count_compile(taken.count());
    was_compiled_ = true;
    logging::info("compiled {} for {} in {:.1f} ms", job_.entry, job_.target.name,
                  taken.count() * 1e3);
    announce({.kernel = job_.entry, .target = job_.target.name, .seconds = taken.count()});
    return binary;
  }

  Batch& batch_;
  const codegen::KernelSource& source_;
  CompileJob job_;
  Compiler* compiler_;
  RemoteKernels& remote_;
  BinaryPointer given_;
  /// For the local compiler's binary, then the server's. Either may be missing.
  std::vector<cache::Key> keys_;
  bool was_compiled_ = false;
};

/// `obtain(request)` for each source. Only those that will need the compiler are worth a thread.
template <class Result, class InMemory, class Obtain>
std::vector<Result> obtain_all(Batch& batch, const InMemory& in_memory, const Obtain& obtain) {
  std::vector<Result> results(batch.sources.size());
  auto place = results.begin();
  std::vector<std::function<void()>> misses;
  for (const codegen::KernelSource& source : batch.sources) {
    Request request(batch, source);
    const bool at_hand = in_memory(request) || request.is_on_disk();
    auto task = [&obtain, &result = *place++, request = std::move(request)]() mutable {
      result = obtain(request);
      if (request.was_a_hit()) {
        count_cache_hit();
      }
    };
    if (at_hand) {
      task();
    } else {
      misses.emplace_back(std::move(task));
    }
  }
  run_in_parallel(misses);
  return results;
}

}  // namespace

std::string pack_binary(const runtime::Binary& binary) {
  const std::uint64_t length = binary.code.size();
  std::string payload(reinterpret_cast<const char*>(&length), sizeof length);
  return payload.append(binary.code).append(binary.portable);
}

BinaryPointer unpack_binary(std::string_view payload) {
  std::uint64_t length = 0;
  if (payload.size() < sizeof length) {
    return nullptr;
  }
  std::memcpy(&length, payload.data(), sizeof length);
  payload.remove_prefix(sizeof length);
  if (length > payload.size()) {
    return nullptr;
  }
  return std::make_shared<runtime::Binary>(
      runtime::Binary{.code = std::string(payload.substr(0, length)),
                      .portable = std::string(payload.substr(length))});
}

cache::Key binary_key(Compiler& compiler, const CompileJob& job) {
  const std::string target = job.target.identity();
  const std::vector<std::string> options = compiler.options(job);
  std::vector<std::string_view> parts = {kFormat,    compiler.identity(),
                                         target,     job.entry,
                                         job.source, job.fast_math ? "fast" : "exact"};
  parts.insert(parts.end(), options.begin(), options.end());
  return cache::Key::of(parts);
}

Compiler* installed_compiler(const Target& target, const Options& all) {
  try {
    Compiler& compiler = compiler_for(target);
    compiler.identity();
    return &compiler;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unavailable || all.server->empty()) {
      throw;
    }
    return nullptr;
  }
}

std::vector<KernelPointer> load_kernels(runtime::Device& device,
                                        std::span<const codegen::KernelSource> sources,
                                        bool fast_math) {
  if (sources.empty()) {
    return {};
  }
  Batch batch = {device.target(), sources, fast_math};
  loaded_kernels().set_capacity(*batch.options.max_kernels);
  const auto key_on_device = [&](const Request& request) {
    return cache::Key::of(std::array<std::string_view, 2>{request.key().bytes(), device.name()});
  };
  const auto load = [&](Request& request) {
    const LoadedKernel loaded = loaded_kernels().get(key_on_device(request), [&] {
      const BinaryPointer binary = request.fetch();
      return LoadedKernel{
          with_resources(device.load(*binary, request.entry()), *binary, request.entry()),
          request.key()};
    });
    batch.store.touch(loaded.key);
    return loaded.kernel;
  };
  return obtain_all<KernelPointer>(
      batch,
      [&](const Request& request) { return loaded_kernels().contains(key_on_device(request)); },
      load);
}

std::vector<BinaryPointer> build_binaries(const Target& target,
                                          std::span<const codegen::KernelSource> sources,
                                          bool fast_math) {
  if (sources.empty()) {
    return {};
  }
  Batch batch = {target, sources, fast_math};
  return obtain_all<BinaryPointer>(
      batch, [](const Request&) { return false; },
      [](Request& request) { return request.fetch(); });
}

std::string build_assembly(const CompileJob& job) {
  if (*options().no_compile) {
    fail(ErrorKind::compile,
         "KILN_NO_COMPILE forbids compiling, and the assembly of kernel {} for {} is never cached",
         job.entry, job.target.name);
  }
  return compiler_for(job.target).assembly(job);
}

}  // namespace kiln::detail
