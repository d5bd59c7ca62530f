#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "jit/bundle/bundle_state.hpp"
#include "jit/bundle/bundled_kernel.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/kernel_state.hpp"
#include "jit/from_graph.hpp"

namespace kiln {
namespace {

constexpr std::size_t kMaxBundleBytes = std::size_t{4} << 30;

std::vector<std::string> names_in(const auto& entries) {
  std::vector<std::string> names;
  for (const auto& entry : entries) {
    names.push_back(entry.name);
  }
  return names;
}

// With no name, the only one.
const auto& find_named(const auto& entries, std::string_view name, std::string_view kind,
                       std::string_view file) {
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) {
    return name.empty() ? entries.size() == 1 : entry.name == name;
  });
  if (found != entries.end()) {
    return *found;
  }
  const std::string held =
      entries.empty() ? "none" : fmt::to_string(fmt::join(names_in(entries), ", "));
  if (name.empty()) {
    fail(ErrorKind::argument, "{}: name the {} that is wanted; it has {}", file, kind, held);
  }
  fail(ErrorKind::argument, "{}: there is no {} '{}'; it has {}", file, kind, name, held);
}

}  // namespace

namespace detail {

BundleState::BundleState(std::string bytes, std::string name)
    : contents_(std::make_shared<bundle::ContentsReader>(std::move(bytes), std::move(name))) {}

const bundle::StoredFunction& BundleState::find(std::string_view name) const {
  return find_named(contents_->index().functions, name, "function", contents_->file().name());
}

Program BundleState::program(std::string_view name) const {
  auto bundled = std::make_shared<BundledProgram>(contents_, find(name));
  return {.graph = bundled->signature(), .bundled = bundled};
}

Program BundleState::program_like(const Program& source, bool fast_math) const {
  const std::string digest = graph_digest(source.graph);
  const std::vector<bundle::StoredFunction>& all = contents_->index().functions;
  const auto same = std::ranges::find_if(all, [&](const bundle::StoredFunction& function) {
    return function.graph_digest == digest && function.fast_math == fast_math;
  });
  const bundle::StoredFunction& stored = same != all.end() ? *same : find(source.graph.name);
  const std::string& file = contents_->file().name();
  if (stored.graph_digest != digest &&
      stored.text_digest != bundle::digest_of(source.origin.value().text)) {
    fail(ErrorKind::argument, "{}: its {} was compiled from another program than the one in {}",
         file, stored.name, source.origin->file);
  }
  if (stored.fast_math != fast_math) {
    fail(ErrorKind::argument, "{}: its {} was compiled {} --fast-math, unlike this call", file,
         stored.name, stored.fast_math ? "with" : "without");
  }
  return program(stored.name);
}

Function BundleState::function(std::string_view name, const JitOptions& options) {
  if (options.device || options.checks.any() || !options.in_place.empty() ||
      !options.dynamic.empty()) {
    return function_of(program(name), options);
  }
  const std::scoped_lock lock(mutex_);
  auto known = functions_.find(name);
  if (known == functions_.end()) {
    known = functions_.emplace(name, function_of(program(name))).first;
  }
  return known->second;
}

Kernel BundleState::kernel(std::string_view name) {
  const bundle::StoredKernel& stored =
      find_named(contents_->index().kernels, name, "kernel", contents_->file().name());
  const std::scoped_lock lock(mutex_);
  if (!kernels_.contains(stored.name)) {
    const auto find_image = [kernel = bundle::BundledKernel(contents_, stored)](
                                const Target& target) { return kernel.image(target); };
    kernels_.emplace(stored.name,
                     KernelAccess::wrap(std::make_shared<KernelState>(stored.name, find_image)));
  }
  return kernels_.at(stored.name);
}

void BundleState::install() const {
  for (const bundle::StoredKernel& kernel : contents_->index().kernels) {
    bundle::BundledKernel(contents_, kernel).install();
  }
  for (const bundle::StoredFunction& function : contents_->index().functions) {
    detail::install(std::make_shared<BundledProgram>(contents_, function));
  }
}

}  // namespace detail

Bundle Bundle::load(const std::filesystem::path& file) {
  return from_bytes(read_file(file.string(), kMaxBundleBytes), file.string());
}

Bundle Bundle::from_bytes(std::string bytes, std::string_view name) {
  return Bundle(std::make_shared<detail::BundleState>(std::move(bytes), std::string(name)));
}

std::vector<std::string> Bundle::functions() const {
  return names_in(state_->contents().index().functions);
}

std::vector<std::string> Bundle::kernels() const {
  return names_in(state_->contents().index().kernels);
}

std::vector<std::string> Bundle::targets() const {
  return state_->contents().index().targets;
}

Function Bundle::function(std::string_view name, const JitOptions& options) const {
  return state_->function(name, options);
}

Kernel Bundle::kernel(std::string_view name) const {
  return state_->kernel(name);
}

void Bundle::install() const {
  state_->install();
}

}  // namespace kiln
