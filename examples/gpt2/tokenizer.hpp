// GPT-2's byte-pair encoding.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace gpt2 {

class Tokenizer {
 public:
  /// Reads vocab.json and merges.txt.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// `text` is UTF-8. Nothing in it is special, not even "<|endoftext|>".
  std::vector<std::int64_t> encode(std::string_view text) const;

  /// The token's bytes, which may be a part of a character.
  const std::string& decode(std::int64_t token) const;

 private:
  std::string bytes_of(std::string_view symbols) const;
  std::vector<std::string> merged(std::string_view word) const;

  std::map<std::string, char, std::less<>> byte_of_symbol_;
  std::map<std::string, std::int64_t> tokens_;
  std::map<std::int64_t, std::string> texts_;
  std::map<std::array<std::string, 2>, std::size_t> ranks_;
};

}  // namespace gpt2
