// Attention, a row at a time, and the bounds within which a device's must lie.
#include <limits>

#include "ir/attention.hpp"
#include "ir/interpreter/bounds.hpp"

namespace kiln::ir {
namespace {

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

std::vector<double> doubles_of(const HostArray& array, std::int64_t first, std::int64_t count) {
  std::vector<double> numbers(count);
  array.load<double>(first, numbers);
  return numbers;
}

/// The sizes of an Attention, with all its leading axes as one.
struct AttentionSizes {
  AttentionSizes(const Sizes& scores, const Sizes& values)
      : queries(scores[scores.size() - 2]), keys(scores.back()), channels(values.back()) {
    for (std::size_t axis = 0; axis + 2 < scores.size(); ++axis) {
      batches *= scores[axis];
    }
  }

  std::int64_t keys_used(const HostArray& lengths, std::int64_t batch) const {
    const std::int64_t given = lengths.get(lengths.rank() == 0 ? 0 : batch).to_integer();
    return std::clamp<std::int64_t>(given, 0, keys);
  }

  std::int64_t batches = 1;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t channels;
};

/// The `count` scores from `first` on, with -inf for those that are masked.
std::vector<double> masked_scores(const HostArray& scores, const HostArray& mask,
                                  std::int64_t first, std::int64_t count) {
  std::vector<double> row = doubles_of(scores, first, count);
  std::vector<std::int64_t> kept(count);
  mask.load<std::int64_t>(first, kept);
  for (std::int64_t key = 0; key < count; ++key) {
    row[key] = kept[key] != 0 ? row[key] : kNoScore;
  }
  return row;
}

double highest_score(const std::vector<double>& scores) {
  double highest = kNoScore;
  for (const double score : scores) {
    highest = maximum_of(highest, score);
  }
  return highest;
}

/// How far each element from `first` on may be from its value. Infinite if it may be anything.
std::vector<double> radii_of(const Bounded& operand, std::int64_t first, std::int64_t count) {
  std::vector<double> radii = doubles_of(operand.value(), first, count);
  const std::vector<double> lows = doubles_of(operand.low(), first, count);
  const std::vector<double> highs = doubles_of(operand.high(), first, count);
  for (std::int64_t i = 0; i < count; ++i) {
    const Interval<double> bounds = {lows[i], highs[i]};
    const double reach = std::max(radii[i] - lows[i], highs[i] - radii[i]);
    radii[i] = bounds.is_point() ? 0 : bounds.is_unbounded() ? -kNoScore : reach;
  }
  return radii;
}

class AttentionBounds {
 public:
  AttentionBounds(const Node& node, HostArray value, BoundedOperands operands)
      : scores_(*operands[Attention::kScores]),
        mask_(*operands[Attention::kMask]),
        lengths_(*operands[Attention::kLengths]),
        values_(*operands[Attention::kValues]),
        sizes_(scores_.value().shape, values_.value().shape),
        result_(std::move(value)) {
    const bool is_small = is_small_float(node.dtype);
    const double epsilon = node.dtype == f64 ? 0x1p-52 : 0x1p-23;
    const auto is_tanh = [](const NodePtr& step) {
      return step->op == Op(Elementwise{ElementOp::tanh});
    };
    const bool has_tanh = std::ranges::any_of(
        score_steps(node.operands[Attention::kProduct], node.operands[Attention::kScores]),
        is_tanh);
    score_error_ = is_small && has_tanh ? 0x1p-10 : 4 * epsilon;
    // Matrix units cut their sums short, so those errors do not cancel.
    const auto keys = static_cast<double>(sizes_.keys);
    term_error_ = (is_small ? keys / 4 + 32 : 2 * std::sqrt(keys) + 32) * epsilon;
    term_error_ += node.dtype == bf16 ? 0x1p-8 : node.dtype == f16 ? 0x1p-11 : 0;
    lost_weight_ = node.dtype == f16 ? 0x1p-25 : node.dtype == f64 ? 0x1p-1020 : 0x1p-125;
  }

  Bounded bound() && {
    for (std::int64_t batch = 0; batch < sizes_.batches; ++batch) {
      const std::int64_t keys = sizes_.keys_used(lengths_.value(), batch);
      const std::int64_t first = batch * sizes_.keys * sizes_.channels;
      batch_values_ = doubles_of(values_.value(), first, keys * sizes_.channels);
      batch_radii_ = radii_of(values_, first, keys * sizes_.channels);
      const bool is_certain =
          sizes_.keys_used(lengths_.low(), batch) == sizes_.keys_used(lengths_.high(), batch);
      for (std::int64_t row = batch * sizes_.queries; row < (batch + 1) * sizes_.queries; ++row) {
        const std::vector<double> radii =
            is_certain ? radii_of_row(row, keys) : std::vector(sizes_.channels, -kNoScore);
        for (std::int64_t channel = 0; channel < sizes_.channels; ++channel) {
          widen(row * sizes_.channels + channel, radii[channel]);
        }
      }
    }
    return std::move(result_);
  }

 private:
  // A score that is off by `d` multiplies its weight by up to `e^d`, which pulls the result towards
  // that key's value. Rounding the weights and summing add errors in step with the values' sizes.
  std::vector<double> radii_of_row(std::int64_t row, std::int64_t keys) const {
    const std::int64_t first = row * sizes_.keys;
    const std::int64_t channels = sizes_.channels;
    const std::vector<double> scores = masked_scores(scores_.value(), mask_.high(), first, keys);
    const std::vector<double> sure = masked_scores(scores_.value(), mask_.low(), first, keys);
    const std::vector<double> score_radii = radii_of(scores_, first, keys);
    const std::vector<double> results = doubles_of(result_.value(), row * channels, channels);
    const double highest = highest_score(scores);
    std::vector<double> radii(channels);
    double least_total = 0;
    for (std::int64_t key = 0; key < keys; ++key) {
      const bool counts = scores[key] != kNoScore;
      const double slack = counts ? score_radii[key] + score_error_ * std::abs(scores[key]) : 0;
      const double weight = counts ? std::exp(scores[key] - highest) : 0;
      const double most = counts ? std::exp(scores[key] + slack - highest) : 0;
      const double least = sure[key] != kNoScore ? std::exp(scores[key] - slack - highest) : 0;
      const double shift = std::max(most - weight, weight - least);
      least_total += least;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const double value = batch_values_[key * channels + channel];
        // A masked value that is not finite may be skipped or multiplied by 0, and gives NaN here.
        radii[channel] += shift * std::abs(value - results[channel]) +
                          most * batch_radii_[key * channels + channel] +
                          (most * term_error_ + (counts ? lost_weight_ : 0)) * std::abs(value);
      }
    }
    for (double& radius : radii) {
      radius = highest == kNoScore ? radius : radius / least_total;
    }
    return radii;
  }

  void widen(std::int64_t offset, double radius) {
    const Scalar rounded = result_.value().get(offset);
    const double value = rounded.to_double();
    if (!std::isfinite(radius + value)) {
      return result_.mark_undetermined(offset);
    }
    // The value has been rounded, so the exact one is up to half a last place from it.
    const DType dtype = rounded.dtype;
    const double half_place = dtype == bf16 ? 0x1p-8 : dtype == f16 ? 0x1p-11 : 0;
    radius += half_place * std::abs(value) + (dtype == f16 && radius != 0 ? 0x1p-25 : 0);
    result_.mutable_low().set(offset, Scalar::from_double(f64, -(radius - value)));
    result_.mutable_high().set(offset, Scalar::from_double(f64, value + radius));
  }

  const Bounded& scores_;
  const Bounded& mask_;
  const Bounded& lengths_;
  const Bounded& values_;
  AttentionSizes sizes_;
  Bounded result_;
  double score_error_ = 0;  ///< Relative: from rescaling, or from an approximate tanh.
  double term_error_ = 0;   ///< Relative: from rounding a weight, and from summing.
  double lost_weight_ = 0;  ///< What underflow may take from a weight.
  std::vector<double> batch_values_;
  std::vector<double> batch_radii_;
};

}  // namespace

HostArray attended(HostOperands operands, const Sizes& shape) {
  const HostArray& scores = *operands[Attention::kScores];
  const HostArray& values = *operands[Attention::kValues];
  const AttentionSizes sizes(scores.shape, values.shape);
  const std::int64_t channels = sizes.channels;
  HostArray result = HostArray::zeros(values.dtype, shape);
  for (std::int64_t batch = 0; batch < sizes.batches; ++batch) {
    const std::int64_t keys = sizes.keys_used(*operands[Attention::kLengths], batch);
    const std::vector<double> terms =
        doubles_of(values, batch * sizes.keys * channels, keys * channels);
    for (std::int64_t row = batch * sizes.queries; row < (batch + 1) * sizes.queries; ++row) {
      const std::vector<double> kept =
          masked_scores(scores, *operands[Attention::kMask], row * sizes.keys, keys);
      const double highest = highest_score(kept);
      std::vector<double> sums(channels);
      double total = 0;
      for (std::int64_t key = 0; key < keys; ++key) {
        if (kept[key] == kNoScore) {
          continue;
        }
        const double weight = std::exp(kept[key] - highest);
        total += weight;
        for (std::int64_t channel = 0; channel < channels; ++channel) {
          sums[channel] += weight * terms[key * channels + channel];
        }
      }
      for (double& sum : sums) {
        sum = total == 0 ? 0 : sum / total;
      }
      result.store<double>(row * channels, sums);
    }
  }
  return result;
}

Bounded bound_attention(const Node& node, HostArray value, BoundedOperands operands) {
  return AttentionBounds(node, std::move(value), operands).bound();
}

}  // namespace kiln::ir
