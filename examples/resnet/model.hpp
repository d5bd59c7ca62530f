// ResNet-18 or ResNet-34, from weights with the names of timm and torchvision.
#pragma once

#include <kiln/kiln.hpp>
#include <string>

namespace resnet {

using kiln::Expr;

class Model {
 public:
  /// Converts the filters to `dtype` and puts their channels last, as the kernels read them.
  Model(const kiln::NamedTensors& file, kiln::DType dtype) : weights_(file), dtype_(dtype) {
    const auto turn =
        kiln::jit([dtype](const Expr& x) { return transpose(astype(x, dtype), {0, 2, 3, 1}); },
                  {.dynamic = {{0, 0, "filters"}, {0, 1, "channels"}}});
    for (const auto& [name, weight] : file) {
      if (weight.rank() == 4) {
        weights_.set(name, turn(weight));
      }
    }
    weights_.set("fc.weight", kiln::eval(astype(file["fc.weight"], dtype)));
  }

  /// f32 `[batch, classes]`, of normalised images `[batch, 3, height, width]`.
  Expr logits(const Expr& images) const {
    Expr x = max_pool2d(relu(normed_conv(astype(images, dtype_), "conv1", "bn1", 2)), 3,
                        {.stride = 2, .padding = 1});
    for (int stage = 1; has_block(stage, 0); ++stage) {
      for (int block = 0; has_block(stage, block); ++block) {
        x = residual(x, block_name(stage, block), stage > 1 && block == 0 ? 2 : 1);
      }
    }
    return linear(squeeze(adaptive_avg_pool2d(x, 1), {2, 3}), weights_["fc.weight"],
                  weights_["fc.bias"], {.out_dtype = kiln::f32});
  }

 private:
  static std::string block_name(int stage, int block) {
    return "layer" + std::to_string(stage) + "." + std::to_string(block) + ".";
  }

  bool has_block(int stage, int block) const {
    return weights_.contains(block_name(stage, block) + "conv1.weight");
  }

  // The norm, and whatever the caller adds, join the convolution's kernel.
  Expr normed_conv(const Expr& x, const std::string& conv, const std::string& norm,
                   int stride) const {
    const kiln::Tensor& filters = weights_[conv + ".weight"];
    const Expr y = conv2d(x, transpose(filters, {0, 3, 1, 2}), {},
                          {.stride = stride, .padding = filters.shape()[1] / 2});
    return batch_norm(y, weights_[norm + ".running_mean"], weights_[norm + ".running_var"],
                      {.weight = weights_[norm + ".weight"], .bias = weights_[norm + ".bias"]});
  }

  Expr residual(const Expr& x, const std::string& name, int stride) const {
    const Expr inner = relu(normed_conv(x, name + "conv1", name + "bn1", stride));
    const Expr shortcut =
        stride == 1 ? x : normed_conv(x, name + "downsample.0", name + "downsample.1", stride);
    return relu(shortcut + normed_conv(inner, name + "conv2", name + "bn2", 1));
  }

  kiln::NamedTensors weights_;
  kiln::DType dtype_;
};

}  // namespace resnet
