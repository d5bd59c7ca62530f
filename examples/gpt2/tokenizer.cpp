#include "tokenizer.hpp"

#include <pcre2.h>

#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace gpt2 {
namespace {

// No token crosses the ends of these.
constexpr std::string_view kWord =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::vector<std::string_view> words_of(std::string_view text) {
  const auto units = [](std::string_view bytes) {
    return reinterpret_cast<PCRE2_SPTR>(bytes.data());
  };
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> pattern(
      pcre2_compile(units(kWord), kWord.size(), PCRE2_UTF | PCRE2_UCP, &error, &error_offset,
                    nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  while (!text.empty()) {
    if (pcre2_match(pattern.get(), units(text), text.size(), 0, 0, match.get(), nullptr) < 0) {
      throw std::runtime_error("the text is not UTF-8");
    }
    words.push_back(text.substr(0, pcre2_get_ovector_pointer(match.get())[1]));
    text.remove_prefix(words.back().size());
  }
  return words;
}

std::ifstream opened(const std::filesystem::path& file) {
  std::ifstream stream(file);
  if (!stream) {
    throw std::runtime_error(file.string() + ": can't open");
  }
  return stream;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  // In the files a printable byte is its Latin-1 character, and the others count on from U+0100.
  int unprintable = 0x100;
  for (int byte = 0; byte < 0x100; ++byte) {
    const bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = prints ? byte : unprintable++;
    const std::string symbol = code < 0x80 ? std::string(1, static_cast<char>(code))
                                           : std::string{static_cast<char>(0xC0 | code >> 6),
                                                         static_cast<char>(0x80 | (code & 0x3F))};
    byte_of_symbol_[symbol] = static_cast<char>(byte);
  }
  const auto vocabulary = nlohmann::json::parse(opened(folder / "vocab.json"), nullptr, false);
  if (!vocabulary.is_object()) {
    throw std::runtime_error((folder / "vocab.json").string() + ": it is not a JSON object");
  }
  for (const auto& [symbols, token] : vocabulary.items()) {
    tokens_[texts_[token] = bytes_of(symbols)] = token;
  }
  std::ifstream merges = opened(folder / "merges.txt");
  std::string first;
  std::string second;
  std::getline(merges, first);  // The format's version.
  while (merges >> first >> second) {
    ranks_.try_emplace({bytes_of(first), bytes_of(second)}, ranks_.size());
  }
}

std::string Tokenizer::bytes_of(std::string_view symbols) const {
  std::string bytes;
  while (!symbols.empty()) {
    const auto found = byte_of_symbol_.find(symbols.substr(0, (symbols[0] & 0x80) != 0 ? 2 : 1));
    if (found == byte_of_symbol_.end()) {
      throw std::runtime_error("'" + std::string(symbols) + "' is not in GPT-2's alphabet");
    }
    bytes += found->second;
    symbols.remove_prefix(found->first.size());
  }
  return bytes;
}

// Starts from bytes, and joins the neighbours of the lowest rank until no pair has one.
std::vector<std::string> Tokenizer::merged(std::string_view word) const {
  std::vector<std::string> pieces;
  for (const char byte : word) {
    pieces.emplace_back(1, byte);
  }
  while (true) {
    auto best = pieces.end();
    std::size_t best_rank = ranks_.size();
    for (auto piece = pieces.begin(); piece + 1 != pieces.end(); ++piece) {
      const auto found = ranks_.find({piece[0], piece[1]});
      if (found != ranks_.end() && found->second < best_rank) {
        best = piece;
        best_rank = found->second;
      }
    }
    if (best == pieces.end()) {
      return pieces;
    }
    best[0] += best[1];
    pieces.erase(best + 1);
  }
}

std::vector<std::int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<std::int64_t> tokens;
  for (const std::string_view word : words_of(text)) {
    for (const std::string& piece : merged(word)) {
      if (!tokens_.contains(piece)) {
        throw std::runtime_error("vocab.json has no token for '" + piece + "'");
      }
      tokens.push_back(tokens_.at(piece));
    }
  }
  return tokens;
}

const std::string& Tokenizer::decode(std::int64_t token) const {
  if (!texts_.contains(token)) {
    throw std::runtime_error("vocab.json lacks token " + std::to_string(token));
  }
  return texts_.at(token);
}

}  // namespace gpt2
