#include "ops/einsum_subscripts.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "ops/call.hpp"

namespace kiln::ops {
namespace {

constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kArrow = "->";

// The labels of `count` axes of an ellipsis. They count back from the last, as broadcasting does.
Labels unnamed(int count) {
  static_assert('0' + kMaxRank <= 'A');
  Labels labels;
  for (int back = count - 1; back >= 0; --back) {
    labels.push_back(static_cast<char>('0' + back));
  }
  return labels;
}

// The subscripts of one operand, or of the result.
struct Term {
  Labels letters;
  std::size_t ellipsis = Labels::npos;  ///< Its place among them.

  explicit Term(std::string_view text) : letters(text), ellipsis(text.find(kEllipsis)) {
    if (has_ellipsis()) {
      letters.erase(ellipsis, kEllipsis.size());
    }
    if (letters.find_first_not_of(kLetters) != Labels::npos) {
      reject(ErrorKind::argument, "'{}' must be letters, with at most one '...'", text);
    }
  }

  bool has_ellipsis() const { return ellipsis != Labels::npos; }

  Labels labels(int unnamed_count) const {
    return has_ellipsis() ? Labels(letters).insert(ellipsis, unnamed(unnamed_count)) : letters;
  }
};

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(',', start) - start));
  }
  return parts;
}

// The letters that occur just once, in alphabetical order, after the unnamed axes.
Labels implicit_result(const Labels& letters, int unnamed_count) {
  Labels result = unnamed(unnamed_count);
  std::ranges::copy_if(kLetters, std::back_inserter(result),
                       [&](char letter) { return std::ranges::count(letters, letter) == 1; });
  return result;
}

Labels explicit_result(const Term& term, const Labels& letters, int unnamed_count) {
  if (unnamed_count > 0 && !term.has_ellipsis()) {
    reject(ErrorKind::argument, "the result needs a '...' for the axes that have no subscript");
  }
  for (const char letter : term.letters) {
    if (letters.find(letter) == Labels::npos) {
      reject(ErrorKind::argument, "the result's subscript '{}' is on no operand", letter);
    }
    if (std::ranges::count(term.letters, letter) > 1) {
      reject(ErrorKind::argument, "the result has the subscript '{}' twice", letter);
    }
  }
  return term.labels(unnamed_count);
}

}  // namespace

Subscripts parse_subscripts(std::string_view text, const std::vector<Expr>& operands) {
  std::string compact(text);
  std::erase(compact, ' ');
  const std::string_view whole = compact;
  const std::size_t arrow = whole.find(kArrow);
  const std::vector<std::string_view> parts = split_at_commas(whole.substr(0, arrow));
  if (parts.size() != operands.size()) {
    reject(ErrorKind::argument, "'{}' is for {} operands, not {}", text, parts.size(),
           operands.size());
  }

  Subscripts subscripts;
  Labels letters;
  int most_unnamed = 0;
  for (std::size_t number = 0; number < parts.size(); ++number) {
    const Term term(parts[number]);
    const int spare = operands[number].rank() - static_cast<int>(term.letters.size());
    if (spare < 0 || (spare > 0 && !term.has_ellipsis())) {
      reject(ErrorKind::shape, "'{}' does not suit an operand of rank {}", parts[number],
             operands[number].rank());
    }
    subscripts.operands.push_back(term.labels(spare));
    letters += term.letters;
    most_unnamed = std::max(most_unnamed, spare);
  }
  subscripts.result =
      arrow == std::string_view::npos
          ? implicit_result(letters, most_unnamed)
          : explicit_result(Term(whole.substr(arrow + kArrow.size())), letters, most_unnamed);
  return subscripts;
}

}  // namespace kiln::ops
