#include "bench/model_runner/weights.hpp"

#include <cmath>
#include <string>

namespace kiln::bench {
namespace {

class SeededWeights {
 public:
  explicit SeededWeights(const Device& device) : device_(device) {}

  void add(const std::string& name, const Shape& shape, double deviation, double mean = 0) {
    const Tensor weight = Tensor::empty(shape, f32, device_);
    const Tensor flat = weight.as_strided({weight.size()}, {1});
    draw_.run(device_.default_stream(), {flat, weights_.size(), deviation, mean}, {flat});
    weights_.set(name, weight);
  }

  void add_affine(const std::string& name, std::int64_t size) {
    add(name + ".weight", {size}, 0.1, 1);
    add(name + ".bias", {size}, 0.1);
  }

  const NamedTensors& weights() const { return weights_; }

 private:
  Device device_;
  NamedTensors weights_;
  Function draw_ =
      jit([](const Expr& like, const Expr& seed, const Expr& deviation,
             const Expr& mean) { return random_normal(seed, like.shape()) * deviation + mean; },
          {.dynamic = {{0, 0, "size"}}});
};

}  // namespace

NamedTensors gpt2_weights(const Gpt2Sizes& sizes, const Device& device) {
  constexpr double kDeviation = 0.02;
  const std::int64_t width = sizes.width;
  SeededWeights file(device);
  const auto add_dense = [&](const std::string& name, std::int64_t in, std::int64_t out) {
    file.add(name + ".weight", {in, out}, kDeviation);
    file.add(name + ".bias", {out}, kDeviation);
  };
  file.add("wte.weight", {sizes.vocabulary, width}, kDeviation);
  file.add("wpe.weight", {sizes.positions, width}, kDeviation);
  for (int layer = 0; layer < sizes.layers; ++layer) {
    const std::string name = "h." + std::to_string(layer) + ".";
    file.add_affine(name + "ln_1", width);
    add_dense(name + "attn.c_attn", width, 3 * width);
    add_dense(name + "attn.c_proj", width, width);
    file.add_affine(name + "ln_2", width);
    add_dense(name + "mlp.c_fc", width, 4 * width);
    add_dense(name + "mlp.c_proj", 4 * width, width);
  }
  file.add_affine("ln_f", width);
  return file.weights();
}

NamedTensors resnet_weights(const ResnetSizes& sizes, const Device& device) {
  SeededWeights file(device);
  std::int64_t width = sizes.width;
  const auto add_conv = [&](const std::string& conv, const std::string& norm, std::int64_t in,
                            std::int64_t side) {
    file.add(conv + ".weight", {width, in, side, side}, 1 / std::sqrt(in * side * side));
    file.add_affine(norm, width);
    file.add(norm + ".running_mean", {width}, 0.1);
    file.add(norm + ".running_var", {width}, 0.1, 1);
  };
  add_conv("conv1", "bn1", 3, 7);
  for (int stage = 1; stage <= sizes.stages; ++stage) {
    for (int block = 0; block < sizes.blocks; ++block) {
      const std::string name = "layer" + std::to_string(stage) + "." + std::to_string(block) + ".";
      const std::int64_t in = width;
      if (stage > 1 && block == 0) {
        width *= 2;
        add_conv(name + "downsample.0", name + "downsample.1", in, 1);
      }
      add_conv(name + "conv1", name + "bn1", in, 3);
      add_conv(name + "conv2", name + "bn2", width, 3);
    }
  }
  file.add("fc.weight", {sizes.classes, width}, 1 / std::sqrt(width));
  file.add("fc.bias", {sizes.classes}, 0.1);
  return file.weights();
}

}  // namespace kiln::bench
