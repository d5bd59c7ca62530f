// Tensors in .safetensors and .npy files. A damaged file is an error that names it, and a file is
// saved whole or not at all.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "kiln/device.hpp"
#include "kiln/dtype.hpp"
#include "kiln/export.h"
#include "kiln/tensor.hpp"

namespace kiln {

/// The contents of a .safetensors file. Iterating gives (name, tensor) pairs in order of name.
class KILN_API NamedTensors {
 public:
  using Metadata = std::map<std::string, std::string>;

  NamedTensors() = default;
  NamedTensors(std::initializer_list<std::pair<const std::string, Tensor>> tensors)
      : tensors_(tensors) {}

  /// Throws, listing the names that there are, if `name` is not one.
  const Tensor& operator[](std::string_view name) const;
  bool contains(std::string_view name) const { return tensors_.contains(name); }

  /// Adds or replaces.
  void set(const std::string& name, const Tensor& tensor);

  std::size_t size() const { return tensors_.size(); }
  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

  /// The file's `__metadata__`.
  const Metadata& metadata() const { return metadata_; }
  Metadata& metadata() { return metadata_; }

 private:
  std::map<std::string, Tensor, std::less<>> tensors_;
  Metadata metadata_;
};

/// Every tensor of a .safetensors file.
KILN_API NamedTensors load(const std::filesystem::path& file, const Device& device);

/// Writes a .safetensors file. i4, which the format lacks, is stored packed as U8, with its shape
/// in the metadata.
KILN_API void save(const std::filesystem::path& file, const NamedTensors& tensors);

/// A .npy file of any version, byte order and axis order, as a dense row-major tensor.
///
/// If `dtype` is given, the file must have it. NumPy lacks bf16, fp8 and i4, so those must be asked
/// for, and are read from what ml_dtypes writes, or from a wider dtype if no value changes.
KILN_API Tensor load_npy(const std::filesystem::path& file, const Device& device,
                         std::optional<DType> dtype = std::nullopt);

/// Writes a .npy file that plain NumPy can read: bf16 and fp8 widen to f32, and i4 to i8.
KILN_API void save_npy(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace kiln
