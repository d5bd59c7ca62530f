#include "tests/fuzz/word_mutator.hpp"

#include <array>
#include <cctype>
#include <set>
#include <string_view>

namespace kiln::fuzz {
namespace {

constexpr auto kExtremes = std::to_array<std::string_view>({"0",
                                                            "1",
                                                            "2",
                                                            "3",
                                                            "-1",
                                                            "-2",
                                                            "17",
                                                            "256",
                                                            "65536",
                                                            "2147483647",
                                                            "2147483648",
                                                            "-2147483648",
                                                            "4294967296",
                                                            "4611686018427387904",
                                                            "9223372036854775807",
                                                            "-9223372036854775807",
                                                            "-9223372036854775808",
                                                            "18446744073709551615",
                                                            "0.5",
                                                            "1e300"});

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  const char* const end = text.data() + text.size();
  const char* start = text.data();
  for (const char* next = start;; ++next) {
    if (next != end && (std::isalnum(static_cast<unsigned char>(*next)) != 0 || *next == '_')) {
      continue;
    }
    if (next != start) {
      words.emplace_back(start, next - start);
    }
    if (next == end) {
      return words;
    }
    start = next + 1;
  }
}

bool is_number(std::string_view word) {
  return word.front() >= '0' && word.front() <= '9';
}

}  // namespace

WordMutator::WordMutator(const Inputs& seeds) {
  std::set<std::string_view> names = {"true", "false", "null"};
  for (const std::string& seed : seeds) {
    for (const std::string_view word : words_of(seed)) {
      if (!is_number(word)) {
        names.insert(word);
      }
    }
  }
  names_.assign(names.begin(), names.end());
}

std::string WordMutator::mutate(std::string input, std::minstd_rand& random) const {
  const std::vector<std::string_view> words = words_of(input);
  if (words.empty()) {
    return input;
  }
  const auto any_of = [&](const auto& list) {
    return std::string_view(list[random() % list.size()]);
  };
  // Names are the commoner, and numbers the likelier to find something.
  std::string_view word = any_of(words);
  for (int draws = 0; draws < 3 && !is_number(word); ++draws) {
    word = any_of(words);
  }
  const bool keeps_kind = random() % 8 != 0;
  const std::string_view other = is_number(word) == keeps_kind ? any_of(kExtremes) : any_of(names_);
  return input.replace(word.data() - input.data(), word.size(), other);
}

}  // namespace kiln::fuzz
