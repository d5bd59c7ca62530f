// From source to something that runs: memory, the disk, a server, the fleet's cache, a compiler.
// Everything here may be called from many threads; those that want one kernel share one compile.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/target.hpp"
#include "cache/key.hpp"
#include "codegen/lower.hpp"
#include "jit/compilers/compiler.hpp"
#include "kiln/jit.hpp"
#include "kiln/options.hpp"
#include "runtime/device.hpp"

namespace kiln::detail {

/// A kernel for each source, in order. The misses compile in parallel.
std::vector<std::shared_ptr<runtime::Kernel>> load_kernels(
    runtime::Device& device, std::span<const codegen::KernelSource> sources, bool fast_math);

/// The same with no device: a binary for each source, from the disk or a compiler.
std::vector<std::shared_ptr<const runtime::Binary>> build_binaries(
    const Target& target, std::span<const codegen::KernelSource> sources, bool fast_math);

/// PTX, or AMD or CPU assembly, for people to read. It is not cached.
std::string build_assembly(const CompileJob& job);

/// Null if there is none and `all`, a result of kiln::options(), names a server to use instead.
Compiler* installed_compiler(const Target& target, const Options& all);

/// The payload of a cache entry: the length of `code`, then `code` and `portable`.
std::string pack_binary(const runtime::Binary& binary);
/// Null if `pack_binary` did not make the payload.
std::shared_ptr<const runtime::Binary> unpack_binary(std::string_view payload);

/// What a binary is cached under: a hash of all that it depends on, and of no path.
cache::Key binary_key(Compiler& compiler, const CompileJob& job);

}  // namespace kiln::detail
