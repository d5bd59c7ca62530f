#include "runtime/io/npy_header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/arithmetic.hpp"

namespace kiln::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::int64_t kLengthOffset = kMagic.size() + 2;
constexpr std::int64_t kMaxHeaderBytes = 1 << 20;
constexpr int kDataAlignment = 64;

/// Reads the Python dictionary that describes the array.
class DictionaryParser {
 public:
  DictionaryParser(const DataFile& file, std::string_view text) : file_(file), rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string> keys;
    expect("{");
    while (!accept("}")) {
      const std::string key = string();
      expect(":");
      if (!keys.insert(key).second) {
        file_.refuse("the header gives '{}' twice", key);
      }
      value(key, header);
      separator('}');
    }
    skip_spaces();
    if (!rest_.empty()) {
      expected("its end");
    }
    if (keys.size() != 3) {
      file_.refuse(
          "expected 'descr', 'fortran_order' and 'shape' in the header, but one is missing");
    }
    return header;
  }

 private:
  void value(const std::string& key, NpyHeader& header) {
    if (key == "descr") {
      if (accept("[") || accept("(")) {
        file_.refuse("expected an array of numbers, but it holds records; save one field of them");
      }
      header.descriptor = string();
    } else if (key == "fortran_order") {
      header.fortran_order = accept("True");
      if (!header.fortran_order && !accept("False")) {
        expected("True or False");
      }
    } else if (key == "shape") {
      expect("(");
      while (!accept(")")) {
        header.shape.push_back(size());
        separator(')');
      }
    } else {
      file_.refuse("the header has an unknown key, '{}'", excerpt(key));
    }
  }

  std::string string() {
    const bool single = accept("'");
    if (!single && !accept("\"")) {
      expected("a string");
    }
    const std::size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) {
      expected("a string with a closing quote");
    }
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::int64_t size() {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc() || number < 0) {
      expected("a size from 0 to 2^63 - 1");
    }
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marked long integers.
    return number;
  }

  void separator(char closing) {
    if (!accept(",") && !rest_.starts_with(closing)) {
      expected(fmt::format("',' or '{}'", closing));
    }
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      expected(fmt::format("'{}'", token));
    }
  }

  [[noreturn]] void expected(std::string_view what) const {
    file_.refuse("the header is damaged: expected {}, but found '{}'", what,
                 excerpt(rest_.substr(0, 24)));
  }

  const DataFile& file_;
  std::string_view rest_;
};

}  // namespace

NpyHeader read_npy_header(const DataFile& file) {
  const std::int64_t present = std::min<std::int64_t>(file.size(), kMagic.size());
  if (!kMagic.starts_with(file.read(0, present, "signature"))) {
    file.refuse_format(".npy");
  }
  const std::uint64_t major = file.read_number(kMagic.size(), 1, "version");
  const std::uint64_t minor = file.read_number(kMagic.size() + 1, 1, "version");
  if (major < 1 || major > 3 || minor != 0) {
    file.refuse("expected .npy version 1.0, 2.0 or 3.0, but it is {}.{}", major, minor);
  }
  const int length_bytes = major == 1 ? 2 : 4;
  const auto length =
      static_cast<std::int64_t>(file.read_number(kLengthOffset, length_bytes, "header length"));
  if (length > kMaxHeaderBytes) {
    file.refuse("the header claims {} bytes, and the limit is {}", length, kMaxHeaderBytes);
  }
  const std::int64_t start = kLengthOffset + length_bytes;
  NpyHeader header = DictionaryParser(file, file.read(start, length, "header")).parse();
  header.data_offset = start + length;
  return header;
}

std::string npy_header_text(std::string_view descriptor, const Shape& shape) {
  const std::string dictionary =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", descriptor,
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  constexpr std::int64_t kStart = kLengthOffset + 2;
  const std::int64_t length =
      round_up(kStart + std::ssize(dictionary) + 1, kDataAlignment) - kStart;
  const std::string version_and_length = {1, 0, static_cast<char>(length % 256),
                                          static_cast<char>(length / 256)};
  return fmt::format("{}{}{:<{}}\n", kMagic, version_and_length, dictionary, length - 1);
}

}  // namespace kiln::io
