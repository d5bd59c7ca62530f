// NumPy's einsum. Operands meet two at a time, and each sum over a pair becomes a MatMul.
#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "ops/call.hpp"
#include "ops/einsum_subscripts.hpp"
#include "ops/nodes.hpp"
#include "ops/products.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;
using ir::Indices;

namespace {

// The order of the products is chosen before named dimensions are known.
constexpr double kGuessedSize = 1024;
// Only so many operands are considered for the next product, which bounds the time to choose.
constexpr std::size_t kMaxCandidates = 16;

struct Labelled {
  Expr value;
  Labels labels;  ///< One for each axis.
};

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels except(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

std::vector<int> axes_of(const Labelled& x, const Labels& labels) {
  std::vector<int> axes;
  for (const char label : labels) {
    axes.push_back(static_cast<int>(x.labels.find(label)));
  }
  return axes;
}

// The diagonal of two axes, which becomes the last axis.
Labelled diagonal(const Labelled& x, int first, int second) {
  const Index& size = shape_of(x.value)[first];
  const char label = x.labels[first];
  if (!may_match(size, shape_of(x.value)[second])) {
    reject(ErrorKind::shape, "the subscript '{}' repeats on axes of sizes {} and {}", label,
           size.to_string(), shape_of(x.value)[second].to_string());
  }
  const Expr square = matched(x.value, resized(shape_of(x.value), second, size));
  std::vector<int> order = resolve_axes({}, square.rank());
  std::erase_if(order, [&](int axis) { return axis == first || axis == second; });
  order.insert(order.end(), {first, second});
  Indices shape = without(shape_of(square), {first, second});
  shape.push_back(size * size);
  Labels labels = x.labels;
  labels.erase(second, 1).erase(first, 1).push_back(label);

  const Expr flat = reshaped(transpose(square, order), shape);
  const int last = flat.rank() - 1;
  if (const std::optional<std::int64_t> known = size.constant()) {
    return {sliced(flat, last, 0, size, *known + 1), labels};
  }
  // A step must be a constant, so this takes the first column of rows that are one longer.
  const Expr longer = padded(flat, last, 0, size, constant({flat.dtype(), 0}));
  Indices rows = resized(shape, last, size);
  rows.push_back(size + 1);
  return {squeeze(sliced(reshaped(longer, rows), last + 1, 0, 1), -1), labels};
}

Labelled without_repeats(Labelled x) {
  for (int axis = 0; axis < x.value.rank();) {
    const std::size_t again = x.labels.find(x.labels[axis], axis + 1);
    if (again == Labels::npos) {
      ++axis;
    } else {
      x = diagonal(x, axis, static_cast<int>(again));
    }
  }
  return x;
}

class Contraction {
 public:
  Contraction(const Subscripts& subscripts, const std::vector<Expr>& operands,
              const MatmulOptions& options)
      : precision_(operands, options), result_(subscripts.result) {
    for (std::size_t number = 0; number < operands.size(); ++number) {
      add(without_repeats({precision_.factor(operands[number]), subscripts.operands[number]}));
    }
    for (Labelled& operand : operands_) {
      fit(operand);
    }
  }

  Expr run() && {
    while (operands_.size() > 2) {
      const auto [first, second] = cheapest_pair();
      const Labelled b = take(second);
      const Labelled a = take(first);
      put(multiply(a, b, /*is_last=*/false));
    }
    const Labelled a = take(0);
    if (operands_.empty()) {
      return arranged(summed(a, {}, /*is_last=*/true), result_);
    }
    return arranged(multiply(a, take(0), /*is_last=*/true), result_);
  }

 private:
  void put(Labelled operand) {
    for (const char label : operand.labels) {
      ++uses_[label];
    }
    operands_.push_back(std::move(operand));
  }

  Labelled take(std::size_t number) {
    Labelled operand = std::move(operands_[number]);
    operands_.erase(operands_.begin() + static_cast<std::ptrdiff_t>(number));
    for (const char label : operand.labels) {
      --uses_[label];
    }
    return operand;
  }

  void add(Labelled operand) {
    for (int axis = 0; axis < operand.value.rank(); ++axis) {
      Index& size = sizes_.try_emplace(operand.labels[axis], 1).first->second;
      size = broadcast_shapes({size}, {shape_of(operand.value)[axis]})[0];
    }
    put(std::move(operand));
  }

  // An axis of size 1 that the others stretch is as good as absent.
  void fit(Labelled& operand) {
    Labels kept;
    std::vector<int> dropped;
    for (int axis = 0; axis < operand.value.rank(); ++axis) {
      const char label = operand.labels[axis];
      if (shape_of(operand.value)[axis] == 1 && sizes_.at(label) != 1) {
        dropped.push_back(axis);
        --uses_[label];
      } else {
        kept.push_back(label);
      }
    }
    const Expr lean = reshaped(operand.value, without(shape_of(operand.value), dropped));
    operand = {matched(lean, sizes_of(kept)), kept};
  }

  Indices sizes_of(const Labels& labels) const {
    Indices sizes;
    for (const char label : labels) {
      sizes.push_back(sizes_.at(label));
    }
    return sizes;
  }

  // Those of `labels` that neither the result nor a waiting operand has.
  Labels spent(Labels labels) const {
    std::erase_if(labels, [&](char label) { return has(result_, label) || uses_.at(label) > 0; });
    return labels;
  }

  // The pair with the fewest products; but outer products, which make large results, come last.
  std::pair<std::size_t, std::size_t> cheapest_pair() const {
    std::pair<std::size_t, std::size_t> best = {0, 1};
    std::pair<bool, double> least = {true, HUGE_VAL};
    for (std::size_t second = 1; second < std::min(operands_.size(), kMaxCandidates); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        const Labels& a = operands_[first].labels;
        const Labels& b = operands_[second].labels;
        std::pair<bool, double> cost = {among(a, b).empty(), 1};
        for (const Index& size : sizes_of(a + except(b, a))) {
          cost.second *= size.constant() ? static_cast<double>(size.offset()) : kGuessedSize;
        }
        if (cost < least) {
          least = cost;
          best = {first, second};
        }
      }
    }
    return best;
  }

  static Expr arranged(const Labelled& x, const Labels& order) {
    return order == x.labels ? x.value : transpose(x.value, axes_of(x, order));
  }

  // `value` has the elements of `labels`, in any shape.
  Labelled finished(const Expr& value, const Labels& labels, bool is_last) const {
    return {reshaped(is_last ? precision_.rounded(value) : value, sizes_of(labels)), labels};
  }

  // `x`, summed over the labels that nothing else needs, be it `other`.
  Labelled summed(const Labelled& x, const Labels& other, bool is_last) const {
    const Labels gone = except(spent(x.labels), other);
    const Expr total = gone.empty()
                           ? x.value
                           : reduced(ir::ReduceOp::sum, precision_.term(x.value), axes_of(x, gone));
    return finished(total, except(x.labels, gone), is_last);
  }

  // `x` as matrices, one at each position of `batch`.
  Expr matrices(const Labelled& x, const Labels& batch, const Labels& rows,
                const Labels& columns) const {
    Indices shape = sizes_of(batch);
    shape.insert(shape.end(), {ir::product(sizes_of(rows)), ir::product(sizes_of(columns))});
    return reshaped(arranged(x, batch + rows + columns), shape);
  }

  // `x` with an axis for each of `labels`, of size 1 where it has none.
  Expr spread(const Labelled& x, const Labels& labels) const {
    Indices shape;
    for (const char label : labels) {
      shape.push_back(has(x.labels, label) ? sizes_.at(label) : 1);
    }
    return reshaped(arranged(x, among(labels, x.labels)), shape);
  }

  Labelled multiply(const Labelled& first, const Labelled& second, bool is_last) const {
    Labelled a = summed(first, second.labels, /*is_last=*/false);
    Labelled b = summed(second, first.labels, /*is_last=*/false);
    // The columns of a product lie side by side, so they should be the result's last axis.
    if (!result_.empty() && has(except(a.labels, b.labels), result_.back())) {
      std::swap(a, b);
    }
    const Labels shared = among(a.labels, b.labels);
    const Labels inner = spent(shared);
    const Labels batch = except(shared, inner);
    const Labels rows = except(a.labels, shared);
    const Labels columns = except(b.labels, shared);
    const Labels labels = batch + rows + columns;
    if (inner.empty()) {
      const Expr product = precision_.term(spread(a, labels)) * precision_.term(spread(b, labels));
      return finished(product, labels, is_last);
    }
    const Expr sum =
        precision_.multiplied(matrices(a, batch, rows, inner), matrices(b, batch, inner, columns));
    return finished(sum, labels, is_last);
  }

  Precision precision_;
  Labels result_;
  std::vector<Labelled> operands_;  ///< Those that wait to be multiplied.
  std::map<char, int> uses_;        ///< How many of them have each label.
  std::map<char, Index> sizes_;
};

}  // namespace

Expr einsum(std::string_view subscripts, const std::vector<Expr>& operands,
            const MatmulOptions& options, std::source_location where) {
  const Call call("einsum", where, operands);
  return Contraction(parse_subscripts(subscripts, operands), operands, options).run();
}

}  // namespace kiln
