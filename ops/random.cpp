// Counter-based random numbers: the seed is Philox's key, and an element's position its counter.
#include <cmath>
#include <numbers>

#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/philox.hpp"
#include "ops/promotion.hpp"

namespace kiln {

using namespace ops;

namespace {

Expr low_word(const Expr& pair) {
  return cast(pair, u32);
}

Expr high_word(const Expr& pair) {
  return cast(pair >> 32, u32);
}

std::array<Expr, 4> random_words(const Expr& seed, const Dims& shape, DType dtype) {
  if (seed.rank() != 0 || !is_integer(seed.dtype())) {
    reject(ErrorKind::argument, "the seed must be one integer");
  }
  if (!is_float(dtype)) {
    reject(ErrorKind::dtype, "the dtype must be a float, not {}", dtype_name(dtype));
  }
  const ir::Indices sizes = Access::indices(shape);
  const Expr position = cast(reshaped(iota(ir::product(sizes)), sizes), u64);
  const Expr key = cast(seed, u64);
  const Expr zero = constant({u32, 0});
  return philox({low_word(position), high_word(position), zero, zero},
                {low_word(key), high_word(key)});
}

int significand_bits(DType dtype) {
  switch (dtype) {
    case f64:
      return 53;
    case f32:
      return 24;
    case f16:
      return 11;
    case bf16:
      return 8;
    case f8e4m3:
      return 4;
    default:
      return 3;
  }
}

// A multiple of 2^-p in [0, 1). With p bits in the significand, no step rounds.
Expr unit_interval(const Expr& high, const Expr& low, DType dtype) {
  const int bits = significand_bits(dtype);
  const Expr word = dtype == f64 ? (cast(high, u64) << 32) | cast(low, u64) : high;
  const Expr top = word >> (dtype_bits(word.dtype()) - bits);
  return cast(cast(top, working_dtype(dtype)) * std::ldexp(1.0, -bits), dtype);
}

}  // namespace

std::array<Expr, 4> ops::philox(std::array<Expr, 4> counter, std::array<Expr, 2> key) {
  constexpr int kRounds = 10;
  for (int round = 0; round < kRounds; ++round) {
    const Expr first = cast(counter[0], u64) * 0xD2511F53;
    const Expr second = cast(counter[2], u64) * 0xCD9E8D57;
    counter = {high_word(second) ^ counter[1] ^ key[0], low_word(second),
               high_word(first) ^ counter[3] ^ key[1], low_word(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return counter;
}

Expr random_uniform(const Operand& seed, const Dims& shape, DType dtype) {
  const Call call("random_uniform", seed);
  const std::array<Expr, 4> words = random_words(seed, shape, dtype);
  return unit_interval(words[0], words[1], dtype);
}

Expr random_normal(const Operand& seed, const Dims& shape, DType dtype) {
  const Call call("random_normal", seed);
  const std::array<Expr, 4> words = random_words(seed, shape, dtype);
  const DType working = working_dtype(dtype);
  // Box and Muller's transform. The logarithm's operand is never 0.
  const Expr radius = sqrt(-2 * log(1 - unit_interval(words[0], words[1], working)));
  const Expr angle = 2 * std::numbers::pi * unit_interval(words[2], words[3], working);
  return cast(radius * cos(angle), dtype);
}

}  // namespace kiln
