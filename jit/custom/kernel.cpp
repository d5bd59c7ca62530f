#include "kiln/kernel.hpp"

#include "base/error.hpp"
#include "base/fork.hpp"
#include "jit/bundle/bundled_kernel.hpp"
#include "jit/bundle/usage.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/kernel_state.hpp"
#include "jit/custom/signature.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace detail {

void invalid_launch_shape(const char* rule, Dim3 given) {
  if (given.y == 1 && given.z == 1) {
    fail(ErrorKind::argument, "{}; the launch asks for {}", rule, given.x);
  }
  fail(ErrorKind::argument, "{}; the launch asks for {} x {} x {}", rule, given.x, given.y,
       given.z);
}

KernelState::KernelState(std::shared_ptr<const custom::Source> source)
    : name_(source->name), source_(std::move(source)), find_image_([this](const Target& target) {
        const auto installed = bundle::find_installed_image(*source_, target);
        auto found = installed != nullptr ? installed : custom::build_image(*source_, target);
        // Only now, since source that does not compile would fail the whole record's bundle.
        bundle::record_kernel(*source_, target);
        return found;
      }) {}

KernelState::KernelState(std::string name, FindImage find_image)
    : name_(std::move(name)), find_image_(std::move(find_image)) {}

KernelState::KernelState(std::shared_ptr<KernelState> untyped,
                         std::vector<KernelParameter> declared)
    : name_(untyped->name_), source_(untyped->source_), untyped_(std::move(untyped)) {
  find_image_ = [this, declared = std::move(declared)](const Target& target) {
    std::shared_ptr<const custom::Image> built = untyped_->image(target);
    custom::check_signature(name_, declared, built->parameters);
    return built;
  };
}

std::shared_ptr<const custom::Image> KernelState::image(const Target& target) {
  const Target compiled_for = custom::kernel_target(target);
  const std::string name = compiled_for.full_name();
  const Activity activity;
  const std::scoped_lock lock(mutex_);
  for (const auto& [known, image] : images_) {
    if (known == name) {
      return image;
    }
  }
  return images_.emplace_back(name, find_image_(compiled_for)).second;
}

const KernelState::Link* KernelState::find_link(const runtime::Device& device) const {
  const Link* each = published_.load(std::memory_order_acquire);
  while (each != nullptr && &each->kernel->device() != &device) {
    each = each->next.get();
  }
  return each;
}

const KernelState::Link& KernelState::link(runtime::Device& device) {
  if (const Link* known = find_link(device)) {
    return *known;
  }
  const Activity activity;
  const std::scoped_lock lock(mutex_);
  if (const Link* known = find_link(device)) {
    return *known;
  }
  std::shared_ptr<const custom::Image> built = image(device.target());
  auto added = std::make_unique<Link>();
  added->kernel = untyped_ ? untyped_->link(device).kernel
                           : std::make_shared<const custom::LoadedKernel>(std::move(built), device);
  added->next = std::move(loaded_);
  loaded_ = std::move(added);
  published_.store(loaded_.get(), std::memory_order_release);
  return *loaded_;
}

}  // namespace detail

namespace {

Kernel kernel_from(custom::Source source, std::string_view name, const KernelOptions& options) {
  auto chosen = std::make_shared<const custom::Source>(
      custom::choose_kernel(std::move(source), name, options.template_arguments));
  return detail::KernelAccess::wrap(std::make_shared<detail::KernelState>(std::move(chosen)));
}

runtime::Device& device_of_arguments(std::span<const KernelArgument> arguments) {
  for (const KernelArgument& argument : arguments) {
    if (const Tensor* tensor = detail::KernelAccess::tensor(argument)) {
      return *runtime::Access::of(*tensor).device;
    }
  }
  return runtime::Access::of(Device::best());
}

}  // namespace

Kernel Kernel::parse(std::string_view source, std::string_view name, const KernelOptions& options) {
  return kernel_from(custom::gather_source(source, {}, options), name, options);
}

Kernel Kernel::load(const std::filesystem::path& file, std::string_view name,
                    const KernelOptions& options) {
  return kernel_from(custom::read_source(file, options), name, options);
}

const std::string& Kernel::name() const {
  return state_->name();
}

void Kernel::prepare(const Device& device) const {
  state_->on(runtime::Access::of(device));
}

void Kernel::compile(std::string_view target) const {
  state_->image(custom::kernel_target(target));
}

void Kernel::launch(const Grid& grid, ListView<KernelArgument> arguments) const {
  runtime::Device& device = device_of_arguments(arguments);
  state_->on(device).launch(*device.default_stream(), grid, arguments);
}

void Kernel::launch(const Stream& stream, const Grid& grid,
                    ListView<KernelArgument> arguments) const {
  runtime::Stream& queue = *runtime::Access::of(stream);
  state_->on(queue.device()).launch(queue, grid, arguments);
}

Grid Kernel::grid(const Device& device, const Grid& wanted) const {
  return state_->on(runtime::Access::of(device)).shape(wanted);
}

void Kernel::write(const Stream& stream, std::string_view variable,
                   std::span<const std::byte> bytes) const {
  runtime::Stream& queue = *runtime::Access::of(stream);
  void* address = state_->on(queue.device()).variable(variable, bytes.size());
  if (!bytes.empty()) {
    queue.copy_to_device(address, bytes.data(), bytes.size());
  }
}

void Kernel::read(const Stream& stream, std::string_view variable,
                  std::span<std::byte> bytes) const {
  runtime::Stream& queue = *runtime::Access::of(stream);
  const void* address = state_->on(queue.device()).variable(variable, bytes.size());
  if (!bytes.empty()) {
    queue.copy_to_host(bytes.data(), address, bytes.size());
  }
  queue.synchronize();
}

}  // namespace kiln
