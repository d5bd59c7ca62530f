// Seeded f32 weights with the names and shapes of the published ones.
#pragma once

#include <kiln/kiln.hpp>

namespace kiln::bench {

struct Gpt2Sizes {
  int layers = 12;
  std::int64_t width = 768;
  std::int64_t vocabulary = 50257;
  std::int64_t positions = 1024;
};

struct ResnetSizes {
  int stages = 4;
  int blocks = 2;
  std::int64_t width = 64;
  std::int64_t classes = 1000;
};

NamedTensors gpt2_weights(const Gpt2Sizes& sizes, const Device& device);
NamedTensors resnet_weights(const ResnetSizes& sizes, const Device& device);

}  // namespace kiln::bench
