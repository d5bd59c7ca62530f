// The sizes are cut into boxes until one variant's guards provably hold all over each. A side of a
// box is an arithmetic progression, so that guards on remainders are settled as cheaply as those on
// magnitudes.
#include "jit/variants/coverage.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <ranges>

#include "base/arithmetic.hpp"

namespace kiln::detail {
namespace {

constexpr std::int64_t kMostGuardChecks = 10'000'000;
constexpr std::size_t kMostVariantsFound = 4096;
constexpr std::int64_t kLongestPeriod = 1 << 16;
constexpr std::int64_t kMostResidues = 64;

/// `low`, `low + step` and so on, up to `high`. The step of a single number is 0.
struct Progression {
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t step = 0;

  static Progression of(std::int64_t low, std::int64_t high, std::int64_t step) {
    const std::int64_t last = step == 0 ? low : high - checked_add(high, -low) % step;
    return {low, last, last == low ? 0 : step};
  }

  std::int64_t count() const { return step == 0 ? 1 : (high - low) / step + 1; }
  Progression first(std::int64_t count) const { return of(low, low + (count - 1) * step, step); }
  Progression after(std::int64_t count) const { return of(low + count * step, high, step); }
};

using Box = std::vector<Progression>;

// Each of these holds all that the operation can give, and maybe more.

template <class Operation>
Progression between_corners(const Progression& a, const Progression& b, std::int64_t step,
                            const Operation& operation) {
  const auto [low, high] = std::minmax({operation(a.low, b.low), operation(a.low, b.high),
                                        operation(a.high, b.low), operation(a.high, b.high)});
  return Progression::of(low, high, step);
}

Progression remainders(const Progression& a, const Progression& b) {
  if (b.step != 0 || b.low <= 0) {
    return Progression::of(std::min<std::int64_t>(b.low, 0), std::max<std::int64_t>(b.high, 0), 1);
  }
  if (floor_div(a.low, b.low) == floor_div(a.high, b.low)) {
    return Progression::of(floor_mod(a.low, b.low), floor_mod(a.high, b.low), a.step);
  }
  const std::int64_t step = std::gcd(a.step, b.low);
  return Progression::of(floor_mod(a.low, step), b.low - 1, step);
}

Progression quotients(const Progression& a, const Progression& b) {
  if (b.low <= 0) {
    const std::int64_t most = std::max(checked_multiply(a.low, -1), a.high);
    return Progression::of(-most, most, 1);
  }
  const bool is_even = b.step == 0 && a.step % b.low == 0;
  return between_corners(a, b, is_even ? a.step / b.low : 1, floor_div);
}

Progression combine_all(Formula::Op op, const Progression& a, const Progression& b) {
  const auto least = [](std::int64_t x, std::int64_t y) { return std::min(x, y); };
  const auto most = [](std::int64_t x, std::int64_t y) { return std::max(x, y); };
  switch (op) {
    case Formula::Op::add:
      return between_corners(a, b, std::gcd(a.step, b.step), checked_add);
    case Formula::Op::multiply:
      return between_corners(
          a, b,
          std::gcd(checked_multiply(a.step, b.step),
                   std::gcd(checked_multiply(a.step, b.low), checked_multiply(b.step, a.low))),
          checked_multiply);
    case Formula::Op::floor_div:
      return quotients(a, b);
    case Formula::Op::floor_mod:
      return remainders(a, b);
    case Formula::Op::min:
      return a.high <= b.low ? a : b.high <= a.low ? b : between_corners(a, b, 1, least);
    default:
      return a.low >= b.high ? a : b.low >= a.high ? b : between_corners(a, b, 1, most);
  }
}

/// What a formula gives all over a box.
struct Outcome {
  Progression values;
  std::int64_t divisors = 1;  ///< The product of its constant ones, up to kLongestPeriod.
  bool has_remainder = false;
};

Outcome evaluate_over(const Formula& formula, const Box& box) {
  Outcome outcome;
  std::vector<Progression> stack = {{}};
  for (const auto& [op, operand] : formula.steps) {
    if (op == Formula::Op::constant || op == Formula::Op::symbol) {
      stack.push_back(op == Formula::Op::symbol ? box[operand] : Progression{operand, operand});
      continue;
    }
    const Progression right = stack.back();
    stack.pop_back();
    stack.back() = combine_all(op, stack.back(), right);
    const bool divides = op == Formula::Op::floor_div || op == Formula::Op::floor_mod;
    if (divides && right.step == 0 && right.low > 0 &&
        right.low <= kLongestPeriod / outcome.divisors) {
      outcome.divisors *= right.low;
    }
    outcome.has_remainder |= op == Formula::Op::floor_mod;
  }
  outcome.values = stack.back();
  return outcome;
}

class Search {
 public:
  explicit Search(const MakeVariant& make) : make_(make) {}

  bool run(Box whole) {
    // Breadth first, so that the large pieces come before the slivers.
    boxes_.push_back(std::move(whole));
    while (!boxes_.empty() && checks_ < kMostGuardChecks && found_.size() < kMostVariantsFound) {
      Box box = std::move(boxes_.front());
      boxes_.pop_front();
      for (const plan::Guard& guard : serve_corner(box)) {
        while (!holds_all_over(guard, box)) {
          shrink(box, guard);
        }
      }
    }
    return boxes_.empty();
  }

 private:
  const std::vector<plan::Guard>& serve_corner(const Box& box) {
    std::vector<std::int64_t> corner;
    std::ranges::transform(box, std::back_inserter(corner), &Progression::low);
    for (const std::vector<plan::Guard>& variant : std::views::reverse(found_)) {
      ++checks_;
      if (guards_hold(variant, corner)) {
        return variant;
      }
    }
    found_.push_back(make_(corner));
    ensure(guards_hold(found_.back(), corner), "a variant does not serve its own sizes");
    return found_.back();
  }

  bool holds_all_over(const plan::Guard& guard, const Box& box) {
    ++checks_;
    if (sides_of(guard, box).empty()) {
      return true;  // It holds at the corner.
    }
    const Progression values = evaluate_over(guard.value, box).values;
    return guard.min <= values.low && values.high <= guard.max;
  }

  /// Those that the guard depends on, and that can be cut.
  static std::vector<std::size_t> sides_of(const plan::Guard& guard, const Box& box) {
    std::vector<std::size_t> sides;
    for (const auto& [op, operand] : guard.value.steps) {
      if (op == Formula::Op::symbol && box[operand].step != 0 &&
          std::ranges::count(sides, operand) == 0) {
        sides.push_back(operand);
      }
    }
    return sides;
  }

  void set_aside(Box box, std::size_t side, const Progression& values) {
    box[side] = values;
    boxes_.push_back(std::move(box));
  }

  /// Keeps a part of `box` that has its corner, and sets the rest aside.
  void shrink(Box& box, const plan::Guard& guard) {
    std::vector<std::size_t> sides = sides_of(guard, box);
    const Outcome outcome = evaluate_over(guard.value, box);
    if (outcome.has_remainder) {
      const bool is_narrow = outcome.values.high - outcome.values.low < outcome.divisors;
      std::ranges::stable_sort(sides, {}, [&](std::size_t side) { return box[side].step; });
      for (const std::size_t side : sides) {
        if ((is_narrow || repeats_along(box, side, guard, outcome)) &&
            cut_by_residue(box, side, outcome.divisors)) {
          return;
        }
      }
    }
    std::ranges::stable_sort(sides, std::greater(), [&](std::size_t side) {
      return static_cast<double>(box[side].high) / static_cast<double>(box[side].low + 1);
    });
    std::size_t cut = sides.front();
    std::int64_t kept = box[cut].count() / 2;
    for (const std::size_t side : sides) {
      if (const std::int64_t served = longest_start(box, side, guard); served > 0) {
        cut = side;
        kept = served;
        break;
      }
    }
    set_aside(box, cut, box[cut].after(kept));
    box[cut] = box[cut].first(kept);
  }

  /// Whether a side's first two periods give all that the whole of it does, as N's in `B * (N %
  /// 4)`.
  static bool repeats_along(Box box, std::size_t side, const plan::Guard& guard,
                            const Outcome& whole) {
    if (box[side].count() <= 4 * whole.divisors) {
      return false;
    }
    box[side] = box[side].first(2 * whole.divisors);
    const Progression start = evaluate_over(guard.value, box).values;
    return start.low == whole.values.low && start.high == whole.values.high;
  }

  bool cut_by_residue(Box& box, std::size_t side, std::int64_t period) {
    const Progression all = box[side];
    const std::int64_t missing = period / std::gcd(period, all.step);
    for (std::int64_t ways = 2; ways <= std::min(missing, kMostResidues); ++ways) {
      if (missing % ways != 0) {
        continue;
      }
      for (std::int64_t i = 1; i < std::min(ways, all.count()); ++i) {
        set_aside(box, side, Progression::of(all.low + i * all.step, all.high, all.step * ways));
      }
      box[side] = Progression::of(all.low, all.high, all.step * ways);
      return true;
    }
    return false;
  }

  /// How many of a side's first values keep the guard true, whatever the other sides' are.
  std::int64_t longest_start(Box box, std::size_t side, const plan::Guard& guard) {
    const Progression all = box[side];
    const auto serves = [&](std::int64_t count) {
      box[side] = all.first(count);
      return holds_all_over(guard, box);
    };
    if (!serves(1)) {
      return 0;
    }
    std::int64_t served = 1;
    for (std::int64_t unserved = all.count(); unserved - served > 1;) {
      const std::int64_t middle = std::midpoint(served, unserved);
      (serves(middle) ? served : unserved) = middle;
    }
    return served;
  }

  const MakeVariant& make_;
  std::deque<Box> boxes_;
  std::vector<std::vector<plan::Guard>> found_;
  std::int64_t checks_ = 0;
};

}  // namespace

bool cover(std::span<const SizeRange> ranges, const MakeVariant& make) {
  Box whole;
  for (const SizeRange& range : ranges) {
    whole.push_back(Progression::of(range.min, range.max, 1));
  }
  return Search(make).run(std::move(whole));
}

bool guards_hold(std::span<const plan::Guard> guards, std::span<const std::int64_t> symbols) {
  return std::ranges::all_of(guards, [&](const plan::Guard& guard) {
    const std::int64_t value = guard.value.evaluate(symbols);
    return guard.min <= value && value <= guard.max;
  });
}

}  // namespace kiln::detail
