#include "jit/kernel_cache.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "cache/disk_store.hpp"
#include "cache/memory_cache.hpp"
#include "jit/compile_listeners.hpp"
#include "kiln/options.hpp"
#include "runtime/kernel_resources.hpp"

namespace kiln::detail {
namespace {

using BinaryPointer = std::shared_ptr<const runtime::Binary>;
using KernelPointer = std::shared_ptr<runtime::Kernel>;

/// Part of every key. Change it when `pack` changes.
constexpr std::string_view kFormat = "kernel binary 1";

std::atomic<std::int64_t> compiled = 0;
std::atomic<std::int64_t> cache_hits = 0;
std::atomic<double> compiler_seconds = 0;

bool compiling_is_forbidden() {
  return *options().no_compile;
}

/// The length of `code`, then `code` and `portable`.
std::string pack(const runtime::Binary& binary) {
  const std::uint64_t length = binary.code.size();
  std::string payload(reinterpret_cast<const char*>(&length), sizeof length);
  return payload.append(binary.code).append(binary.portable);
}

/// Null if `pack` did not make the payload.
BinaryPointer unpack(std::string_view payload) {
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

void dump(const runtime::Binary& binary, const std::string& source) {
  const std::optional<std::string> folder = environment("KILN_DUMP_DIR");
  if (!folder) {
    return;
  }
  const std::string_view code = binary.code.empty() ? binary.portable : binary.code;
  const std::string stem = fmt::format("{}/{}", *folder, cache::Key::of(std::array{code}).hex());
  try {
    make_folders(*folder);
    write_file(stem + ".src", source, {.durable = false});
    write_file(stem + ".bin", code, {.durable = false});
  } catch (const Error& error) {
    logging::warn_once("dump " + *folder, "KILN_DUMP_DIR: {}", error.what());
  }
}

/// One wanted binary, and the ways to get it.
class Request {
 public:
  Request(const Target& target, const codegen::KernelSource& source, bool fast_math)
      : job_{target, source.text, source.entry, fast_math, source.user.get()},
        compiler_(compiler_for(target)),
        key_(binary_key(compiler_, job_)) {}

  const cache::Key& key() const { return key_; }
  const std::string& entry() const { return job_.entry; }
  bool is_on_disk() const { return store_.contains(key_); }
  bool was_compiled() const { return was_compiled_; }

  BinaryPointer fetch() {
    // It keeps nothing, but lets threads that want one binary at the same time share it.
    static const Immortal<cache::MemoryCache<BinaryPointer>> in_progress(0);
    BinaryPointer binary = in_progress->get(key_, [this] { return read_or_compile(); });
    dump(*binary, job_.source);
    return binary;
  }

 private:
  BinaryPointer read_or_compile() {
    if (BinaryPointer binary = unpack(store_.read(key_).value_or(""))) {
      logging::debug("found {} for {} in the disk cache", job_.entry, job_.target.name);
      return binary;
    }
    if (compiling_is_forbidden()) {
      fail(ErrorKind::compile,
           "KILN_NO_COMPILE forbids compiling, and the cache lacks kernel {} for {} (key {})",
           job_.entry, job_.target.name, key_.hex());
    }
    BinaryPointer binary = compile();
    store_.write(key_, pack(*binary));
    return binary;
  }

  BinaryPointer compile() {
    const auto start = std::chrono::steady_clock::now();
    auto binary = std::make_shared<runtime::Binary>(compiler_.compile(job_));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    compiler_seconds += taken.count();
    ++compiled;
    was_compiled_ = true;
    logging::info("compiled {} for {} in {:.1f} ms", job_.entry, job_.target.name,
                  taken.count() * 1e3);
    announce({.kernel = job_.entry, .target = job_.target.name, .seconds = taken.count()});
    return binary;
  }

  CompileJob job_;
  Compiler& compiler_;
  cache::Key key_;
  cache::DiskStore store_ = cache::DiskStore::from_environment();
  bool was_compiled_ = false;
};

/// `obtain(request)` for each source. Only those that will need the compiler are worth a thread.
template <class Result, class InMemory, class Obtain>
std::vector<Result> obtain_all(const Target& target, std::span<const codegen::KernelSource> sources,
                               bool fast_math, const InMemory& in_memory, const Obtain& obtain) {
  std::vector<Result> results(sources.size());
  auto place = results.begin();
  std::vector<std::function<void()>> misses;
  for (const codegen::KernelSource& source : sources) {
    Request request(target, source, fast_math);
    const bool at_hand = in_memory(request) || request.is_on_disk();
    auto task = [&obtain, &result = *place++, request = std::move(request)]() mutable {
      result = obtain(request);
      cache_hits += request.was_compiled() ? 0 : 1;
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

cache::Key binary_key(Compiler& compiler, const CompileJob& job) {
  const std::string target = job.target.identity();
  const std::vector<std::string> options = compiler.options(job);
  std::vector<std::string_view> parts = {kFormat,    compiler.identity(),
                                         target,     job.entry,
                                         job.source, job.fast_math ? "fast" : "exact"};
  parts.insert(parts.end(), options.begin(), options.end());
  return cache::Key::of(parts);
}

std::vector<KernelPointer> load_kernels(runtime::Device& device,
                                        std::span<const codegen::KernelSource> sources,
                                        bool fast_math) {
  static const Immortal<cache::MemoryCache<KernelPointer>> loaded(0);
  loaded->set_capacity(*options().max_kernels);
  const auto key_on_device = [&](const Request& request) {
    return cache::Key::of(std::array<std::string_view, 2>{request.key().bytes(), device.name()});
  };
  return obtain_all<KernelPointer>(
      device.target(), sources, fast_math,
      [&](const Request& request) { return loaded->contains(key_on_device(request)); },
      [&](Request& request) {
        return loaded->get(key_on_device(request), [&] {
          const BinaryPointer binary = request.fetch();
          return with_resources(device.load(*binary, request.entry()), *binary, request.entry());
        });
      });
}

std::vector<BinaryPointer> build_binaries(const Target& target,
                                          std::span<const codegen::KernelSource> sources,
                                          bool fast_math) {
  return obtain_all<BinaryPointer>(
      target, sources, fast_math, [](const Request&) { return false; },
      [](Request& request) { return request.fetch(); });
}

std::string build_assembly(const CompileJob& job) {
  if (compiling_is_forbidden()) {
    fail(ErrorKind::compile,
         "KILN_NO_COMPILE forbids compiling, and the assembly of kernel {} for {} is never cached",
         job.entry, job.target.name);
  }
  return compiler_for(job.target).assembly(job);
}

Statistics kernel_statistics() {
  return {.compiled = compiled, .cache_hits = cache_hits, .compiler_seconds = compiler_seconds};
}

}  // namespace kiln::detail
