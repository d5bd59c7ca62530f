// GPT-2, from the weights of openai-community/gpt2 or of one of its larger siblings.
#pragma once

#include <cstdint>
#include <kiln/kiln.hpp>
#include <span>
#include <string>
#include <vector>

namespace gpt2 {

using kiln::Expr;
using kiln::Tensor;

class Model {
 public:
  /// Converts the weights to `dtype`, and lays them out as the kernels read them fastest.
  Model(const kiln::NamedTensors& file, kiln::DType dtype)
      : vocabulary_(file["wte.weight"].shape().at(0)) {
    const auto convert = kiln::jit([dtype](const Expr& x) { return astype(x, dtype); },
                                   {.dynamic = {{0, 0, "size"}}});
    const auto turn = kiln::jit([dtype](const Expr& x) { return astype(transpose(x), dtype); },
                                {.dynamic = {{0, 0, "rows"}, {0, 1, "columns"}}});
    for (const auto& [name, weight] : file) {
      if (name == "wte.weight") {
        // With 50257 logits, their rows would start at odd addresses.
        const std::int64_t spare = (kRowMultiple - vocabulary_ % kRowMultiple) % kRowMultiple;
        weights_.set(name, kiln::eval(pad(astype(weight, dtype), {{0, spare}, {0, 0}})));
      } else if (weight.rank() <= 2) {
        weights_.set(name,
                     name.starts_with("h.") && weight.rank() == 2 ? turn(weight) : convert(weight));
      }
    }
    while (weights_.contains("h." + std::to_string(layers_) + ".ln_1.weight")) {
      ++layers_;
    }
  }

  std::int64_t most_tokens() const { return weights_["wpe.weight"].shape().at(0); }

  /// A function from `[batch, length]` tokens to their logits. Pass those through `trimmed`.
  auto scorer() const {
    return kiln::jit([*this](const Expr& tokens) {
      return linear(hidden(tokens, kiln::Operand(0), {}), weights_["wte.weight"]);
    });
  }

  /// A view of the logits without their padding.
  Tensor trimmed(const Tensor& logits) const {
    return logits.as_strided({logits.shape()[0], logits.shape()[1], vocabulary_}, logits.strides());
  }

  /// For each layer, room for every token's keys and then its values.
  std::vector<Tensor> empty_cache() const {
    const Tensor& positions = weights_["wpe.weight"];
    std::vector<Tensor> cache;
    for (int layer = 0; layer < layers_; ++layer) {
      cache.push_back(Tensor::empty({1, most_tokens(), 2 * positions.shape().at(1)},
                                    positions.dtype(), positions.device()));
    }
    return cache;
  }

  /// A function of `[1, length]` tokens, the position of the first, and the cache. It adds them to
  /// the cache in place, and returns the likeliest next token, as `[1, 1]`, and the cache.
  kiln::Function predictor(bool any_length) const {
    kiln::JitOptions options;
    if (any_length) {
      options.dynamic = {{.arg = 0, .axis = 1, .name = "length"}};
    }
    for (int layer = 0; layer < layers_; ++layer) {
      options.in_place.push_back({.result = 1 + layer, .arg = 2 + layer});
    }
    const auto predict = [*this](std::span<const Expr> arguments) {
      std::vector<Expr> results(arguments.begin() + 1, arguments.end());
      const Expr states = hidden(arguments[0], arguments[1], std::span(results).subspan(1));
      const Expr words = slice(weights_["wte.weight"], 0, {.stop = vocabulary_});
      const Expr logits = linear(take(states, -1, 1), words, {}, {.out_dtype = kiln::f32});
      results[0] = argmax(logits, -1, {.keepdims = true});
      return results;
    };
    return kiln::jit(predict, options);
  }

 private:
  static constexpr int kHeadSize = 64;
  static constexpr int kRowMultiple = 64;

  Expr dense(const Expr& x, const std::string& name) const {
    return linear(x, weights_[name + ".weight"], weights_[name + ".bias"]);
  }

  Expr norm(const Expr& x, const std::string& name) const {
    return layer_norm(x, weights_[name + ".weight"], weights_[name + ".bias"]);
  }

  // Part `part` of `[batch, length, parts * width]`, as `[batch, heads, length, kHeadSize]`.
  static Expr heads(const Expr& x, int part, const kiln::Dim& width) {
    const Expr own = slice(x, -1, {.start = width * part, .stop = width * (part + 1)});
    return swapaxes(reshape(own, {x.shape(0), x.shape(1), width / kHeadSize, kHeadSize}), 1, 2);
  }

  // With a cache, the tokens come after `position` others.
  Expr hidden(const Expr& tokens, const Expr& position, std::span<Expr> cache) const {
    const kiln::Dim length = tokens.shape(1);
    Expr x = embedding(tokens, weights_["wte.weight"]) +
             embedding(arange(length) + position, weights_["wpe.weight"]);
    const kiln::Dim width = x.shape(-1);
    for (int layer = 0; layer < layers_; ++layer) {
      const std::string name = "h." + std::to_string(layer) + ".";
      const Expr qkv = dense(norm(x, name + "ln_1"), name + "attn.c_attn");
      Expr kv = slice(qkv, -1, {.start = width});
      kiln::AttentionOptions options = {.causal = true};
      if (!cache.empty()) {
        kv = cache[layer] = update_slice(cache[layer], kv, {0, position});
        options.kv_lengths = position + length;
      }
      const Expr mixed =
          attention(heads(qkv, 0, width), heads(kv, 0, width), heads(kv, 1, width), options);
      x = x + dense(reshape(swapaxes(mixed, 1, 2), x.shape()), name + "attn.c_proj");
      const Expr wide = dense(norm(x, name + "ln_2"), name + "mlp.c_fc");
      x = x + dense(gelu(wide, {kiln::GeluApproximation::tanh}), name + "mlp.c_proj");
    }
    return norm(x, "ln_f");
  }

  kiln::NamedTensors weights_;
  std::int64_t vocabulary_;
  int layers_ = 0;
};

/// Greedy decoding of one sequence. The tokens stay on the device.
class Decoder {
 public:
  explicit Decoder(const Model& model)
      : read_(model.predictor(true)), step_(model.predictor(false)), cache_(model.empty_cache()) {}

  /// Forgets what came before, and gives the token that follows `[1, length]` tokens.
  Tensor start(const Tensor& prompt) {
    position_ = 0;
    return advance(read_, prompt);
  }

  /// Gives the token after `token`. Only the first call compiles.
  Tensor next(const Tensor& token) { return advance(step_, token); }

 private:
  Tensor advance(const kiln::Function& function, const Tensor& tokens) {
    std::vector<kiln::Argument> arguments = {tokens, position_};
    arguments.insert(arguments.end(), cache_.begin(), cache_.end());
    position_ += tokens.size();
    return function.call(arguments)[0];
  }

  kiln::Function read_;
  kiln::Function step_;
  std::vector<Tensor> cache_;
  std::int64_t position_ = 0;
};

}  // namespace gpt2
