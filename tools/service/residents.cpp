#include "tools/service/residents.hpp"

#include <algorithm>

#include "runtime/io/data_file.hpp"
#include "tools/service/fields.hpp"
#include "tools/service/refusal.hpp"

namespace kiln::service {
namespace {

constexpr std::size_t kMaxResidents = 10'000;

[[noreturn]] void refuse_absent(const std::string& name) {
  refuse(kNotFound, "no tensor named '{}' is resident", io::excerpt(name));
}

}  // namespace

void Residents::check_name(const std::string& name) {
  // The second could not be sent back in a .safetensors file.
  if (!is_plain_name(name) || name == "__metadata__") {
    refuse(kBadRequest, "'{}' can't name a resident tensor: use 1 to 200 letters, digits and _.-",
           io::excerpt(name));
  }
}

std::optional<Tensor> Residents::find(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = tensors_.find(name);
  return found != tensors_.end() ? std::optional(found->second) : std::nullopt;
}

Tensor Residents::at(const std::string& name) const {
  const std::optional<Tensor> tensor = find(name);
  if (!tensor) {
    refuse_absent(name);
  }
  return *tensor;
}

Residents::Tensors Residents::all() const {
  const std::scoped_lock lock(mutex_);
  return tensors_;
}

void Residents::put(const Tensors& tensors) {
  const std::scoped_lock lock(mutex_);
  const std::size_t added = std::ranges::count_if(
      tensors, [&](const auto& item) { return !tensors_.contains(item.first); });
  if (tensors_.size() + added > kMaxResidents) {
    refuse(kNoRoom, "at most {} tensors may be resident", kMaxResidents);
  }
  for (const auto& [name, tensor] : tensors) {
    tensors_.insert_or_assign(name, tensor);
  }
}

void Residents::remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (tensors_.erase(name) == 0) {
    refuse_absent(name);
  }
}

}  // namespace kiln::service
