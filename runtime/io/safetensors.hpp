#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "kiln/io.hpp"
#include "runtime/io/array.hpp"
#include "runtime/io/data_file.hpp"

namespace kiln::io {

/// A .safetensors file whose header has been checked. Tensors are read when they are asked for.
class SafetensorsFile {
 public:
  struct Entry {
    std::string dtype;  ///< As the format spells it. It may be one that Kiln lacks.
    Shape shape;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  explicit SafetensorsFile(const std::filesystem::path& path);
  SafetensorsFile(std::string name, std::string contents);

  const std::string& name() const { return file_.name(); }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Without the keys that describe i4 tensors.
  NamedTensors::Metadata metadata() const;

  Array read(const std::string& name) const;

 private:
  void read_header();
  void check_extents() const;

  DataFile file_;
  std::int64_t data_offset_ = 0;
  std::map<std::string, Entry> entries_;
  NamedTensors::Metadata metadata_;
};

/// The whole file that `save` writes.
std::string encode_safetensors(const NamedTensors& tensors);

}  // namespace kiln::io
