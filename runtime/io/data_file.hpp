#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"
#include "kiln/tensor.hpp"

namespace kiln::io {

/// A data file that is read in pieces, each checked against its size before it is allocated.
class DataFile {
 public:
  explicit DataFile(const std::filesystem::path& path);
  /// One that is in memory. `name` stands for it in messages.
  DataFile(std::string name, std::string contents);

  const std::string& name() const { return name_; }
  std::int64_t size() const {
    return static_cast<std::int64_t>(file_ ? file_->size() : contents_.size());
  }

  /// `what` names the piece in the error for a file that ends too soon.
  std::string read(std::int64_t offset, std::int64_t bytes, std::string_view what) const;

  /// A little-endian unsigned number of at most 8 bytes.
  std::uint64_t read_number(std::int64_t offset, int bytes, std::string_view what) const;

  /// The bytes of a tensor that the file describes. Refuses a shape that no tensor can have.
  std::int64_t tensor_bytes(DType dtype, const Shape& shape) const;

  /// Says what the file seems to be, for one that is not `expected`.
  [[noreturn]] void refuse_format(std::string_view expected) const;

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorKind::io, "{}: {}", name_, fmt::vformat(format, fmt::make_format_args(args...)));
  }

 private:
  std::string name_;
  std::optional<InputFile> file_;
  std::string contents_;  ///< If there is no file.
};

/// Text from a file, made short and printable for a message.
std::string excerpt(std::string_view text);

/// The first keys of a map from names, for a message.
template <class Map>
std::string list_names(const Map& map) {
  constexpr int kMost = 8;
  std::string text;
  int count = 0;
  for (const auto& [name, value] : map) {
    if (count == kMost) {
      return fmt::format("{} and {} more", text, map.size() - kMost);
    }
    text += fmt::format("{}'{}'", count++ == 0 ? "" : ", ", excerpt(name));
  }
  return map.empty() ? "none" : text;
}

}  // namespace kiln::io
