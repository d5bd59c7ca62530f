#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "kiln/tensor.hpp"

namespace kiln::service {

/// The named tensors that stay on the device between requests. Any thread may use it. A tensor is
/// never changed, only replaced.
class Residents {
 public:
  using Tensors = std::map<std::string, Tensor>;

  /// Refuses a name that a resident tensor can't have.
  static void check_name(const std::string& name);

  std::optional<Tensor> find(const std::string& name) const;
  /// Refuses a name that is not there.
  Tensor at(const std::string& name) const;
  Tensors all() const;

  /// Adds or replaces all of them, or refuses and changes nothing.
  void put(const Tensors& tensors);
  void remove(const std::string& name);

 private:
  mutable std::mutex mutex_;
  Tensors tensors_;
};

}  // namespace kiln::service
