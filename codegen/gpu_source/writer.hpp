#pragma once

#include <fmt/core.h>

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace kiln::codegen::gpu {

/// The files under prelude/ that a kernel gets only if it uses them.
enum class Section : std::uint8_t {
  masked_load,
  unaligned_load,
  bf16,
  f16,
  extrema,
  approximate,
  cluster,
  overlap,
  atomic,
  fault
};

/// Collects the statements of a kernel's body, and the parts of the prelude that they need.
class Writer {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    plain_line(fmt::format(format, std::forward<Args>(args)...));
  }
  void plain_line(std::string_view text);

  /// What follows is indented, up to the brace that `close` writes.
  void indent() { ++depth_; }
  void close(std::string_view brace = "}");

  /// Names count up in the order of the text, so equal kernels print alike.
  std::string fresh_name();

  /// Declares a constant and returns its name.
  std::string define(std::string_view type, std::string_view expression);

  void require(Section section) { sections_.set(static_cast<std::size_t>(section)); }

  /// The whole source: the comment, the prelude, and the body under `signature`.
  std::string finish(std::string_view comment, std::string_view signature) const;

 private:
  static constexpr std::size_t kSectionCount = static_cast<std::size_t>(Section::fault) + 1;

  void start_line();

  std::string body_;
  std::size_t depth_ = 1;
  int names_ = 0;
  std::bitset<kSectionCount> sections_;
};

}  // namespace kiln::codegen::gpu
