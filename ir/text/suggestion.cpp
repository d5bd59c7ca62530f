#include "ir/text/suggestion.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

namespace kiln::ir::text {
namespace {

constexpr std::size_t kLongestName = 40;

// What NumPy and PyTorch call things that have another name here.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"float", "f32"},
    {"double", "f64"},
    {"half", "f16"},
    {"int", "i64"},
    {"float16", "f16"},
    {"bfloat16", "bf16"},
    {"float32", "f32"},
    {"float64", "f64"},
    {"int8", "i8"},
    {"int16", "i16"},
    {"int32", "i32"},
    {"int64", "i64"},
    {"uint8", "u8"},
    {"uint16", "u16"},
    {"uint32", "u32"},
    {"uint64", "u64"},
    {"cat", "concatenate"},
    {"concat", "concatenate"},
    {"clamp", "clip"},
    {"pow", "power"},
    {"permute", "transpose"},
    {"view", "reshape"},
    {"to", "astype"},
    {"cast", "astype"},
    {"gather", "take_along_axis"},
    {"unsqueeze", "expand_dims"},
    {"chunk", "split"},
    {"ravel", "flatten"},
    {"expand", "broadcast_to"},
    {"remainder", "mod"},
    {"amax", "max"},
    {"amin", "min"},
    {"asin", "arcsin"},
    {"acos", "arccos"},
    {"atan", "arctan"},
    {"atan2", "arctan2"},
    {"dim", "axis"},
    {"dims", "axis"},
});

// The insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> table((a.size() + 1) * (b.size() + 1));
  const auto at = [&](std::size_t i, std::size_t j) -> std::size_t& {
    return table[i * (b.size() + 1) + j];
  };
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        at(i, j) = i + j;
        continue;
      }
      const std::size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      at(i, j) = std::min({at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        at(i, j) = std::min(at(i, j), at(i - 2, j - 2) + 1);
      }
    }
  }
  return table.back();
}

std::optional<std::string_view> closest(std::string_view name,
                                        std::span<const std::string_view> known) {
  for (const auto& [theirs, ours] : kOtherNames) {
    if (name == theirs && std::ranges::count(known, ours) != 0) {
      return ours;
    }
  }
  // The name breaks ties, so that the answer does not depend on the order of a hash table.
  std::pair<std::size_t, std::string_view> best = {(name.size() + 1) / 3 + 1, ""};
  for (const std::string_view candidate : known) {
    if (name.size() <= kLongestName && candidate.size() <= kLongestName) {
      best = std::min(best, {edit_distance(name, candidate), candidate});
    }
  }
  return best.second.empty() ? std::nullopt : std::optional(best.second);
}

}  // namespace

std::string suggestion(std::string_view name, std::span<const std::string_view> known) {
  const std::optional<std::string_view> match = closest(name, known);
  return match ? "; did you mean '" + std::string(*match) + "'?" : "";
}

}  // namespace kiln::ir::text
