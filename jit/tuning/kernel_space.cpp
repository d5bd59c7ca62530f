#include "jit/tuning/kernel_space.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/kernel_state.hpp"
#include "jit/custom/tokens.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace detail {
namespace {

constexpr std::size_t kMostCombinations = 4096;

Device device_of_launch(std::span<const KernelArgument> arguments) {
  for (const KernelArgument& argument : arguments) {
    if (const Tensor* tensor = KernelAccess::tensor(argument)) {
      return tensor->device();
    }
  }
  return Device::best();
}

std::vector<KernelSettings> combinations_of(const std::string& kernel, const KernelSearch& search) {
  if (search.parameters.empty() || !search.grid) {
    fail(ErrorKind::argument, "kernel {}: a search needs parameters and a grid", kernel);
  }
  if (search.tolerance && !(*search.tolerance >= 0)) {
    fail(ErrorKind::argument, "kernel {}: the tolerance is {}", kernel, *search.tolerance);
  }
  std::vector<KernelSettings> all(1);
  for (const auto& [name, values] : search.parameters) {
    if (!custom::Token{name}.is_name()) {
      fail(ErrorKind::argument, "kernel {}: '{}' can't be the name of a macro", kernel, name);
    }
    if (values.empty() || std::set(values.begin(), values.end()).size() != values.size()) {
      fail(ErrorKind::argument, "kernel {}: {} needs one or more values, each once", kernel, name);
    }
    if (all.size() * values.size() > kMostCombinations) {
      fail(ErrorKind::argument, "kernel {}: the search has over {} combinations", kernel,
           kMostCombinations);
    }
    std::vector<KernelSettings> longer;
    for (const KernelSettings& settings : all) {
      for (const std::int64_t value : values) {
        longer.emplace_back(settings).emplace(name, value);
      }
    }
    all = std::move(longer);
  }
  if (search.allows && !search.allows(all.front())) {
    fail(ErrorKind::argument, "kernel {}: the search does not allow its defaults, {}", kernel,
         KernelSpace::name_of(all.front()));
  }
  std::erase_if(all,
                [&](const KernelSettings& each) { return search.allows && !search.allows(each); });
  return all;
}

// All of an argument that is likely to bear on which candidate is right and quick.
std::string traits_of(const KernelArgument& argument) {
  if (const Tensor* tensor = KernelAccess::tensor(argument)) {
    return fmt::format("{} {} {} {}", dtype_name(tensor->dtype()), tensor->shape(),
                       tensor->strides(), runtime::Access::of(*tensor).layout.aligned);
  }
  const Scalar number = KernelAccess::number(argument);
  const bool is_count =
      KernelAccess::form(argument) == KernelAccess::Form::number && !is_float(number.dtype);
  return is_count ? std::to_string(number.bits) : "";
}

}  // namespace

KernelSpace::KernelSpace(const Kernel& kernel, const KernelSearch& search,
                         std::span<const KernelArgument> arguments)
    : source_(KernelAccess::state(kernel).source()),
      device_(device_of_launch(arguments)),
      candidates_(combinations_of(kernel.name(), search)) {
  if (source_ == nullptr) {
    fail(ErrorKind::argument, "kernel {} comes from a bundle, and tuning needs its source",
         kernel.name());
  }
  const Target target = custom::kernel_target(runtime::Access::of(device_).target());
  std::vector<std::string> parts = {source_->fingerprint().hex(), target.identity()};
  std::ranges::transform(candidates_, std::back_inserter(parts), name_of);
  std::ranges::transform(arguments, std::back_inserter(parts), traits_of);
  const std::vector<std::string_view> views(parts.begin(), parts.end());
  subject_ = {.card = device_.description(),
              .compiler = compiler_for(target).identity(),
              .default_source = cache::Key::of(views).hex()};
}

Kernel KernelSpace::kernel_for(const KernelSettings& settings, const Checks& checks) const {
  auto source = std::make_shared<custom::Source>(custom::with_checks(*source_, checks));
  for (const auto& [name, value] : settings) {
    source->defines += fmt::format("#undef {0}\n#define {0} {1}\n", name, value);
  }
  return KernelAccess::wrap(std::make_shared<KernelState>(std::move(source)));
}

std::string KernelSpace::name_of(const KernelSettings& settings) {
  std::string text;
  for (const auto& [name, value] : settings) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  }
  return text;
}

}  // namespace detail

TunedKernel tuned(const Kernel& kernel, const KernelSearch& search,
                  ListView<KernelArgument> arguments) {
  const detail::KernelSpace space(kernel, search, arguments);
  const std::vector<KernelSettings>& all = space.candidates();
  const auto record = detail::TuningStore::from_environment().read(space.subject());
  const auto stored =
      record && record->choices.size() == 1
          ? std::ranges::find(all, record->choices[0].winner, detail::KernelSpace::name_of)
          : all.end();
  const KernelSettings& settings = stored != all.end() ? *stored : all.front();
  return {settings, space.kernel_for(settings), search.grid(settings), stored != all.end()};
}

}  // namespace kiln
