// Classifies an image with ResNet-18. See docs/models.md.
#include <stb_image.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <memory>
#include <stdexcept>

#include "model.hpp"

namespace {

using kiln::Expr;
using kiln::Tensor;

constexpr std::string_view kUsage = R"(usage: example_resnet FOLDER IMAGE [LOGITS.npy]
FOLDER holds model.safetensors, and may hold labels.txt, with a line for each class.
IMAGE is a JPEG, PNG, BMP, GIF or PPM file. LOGITS.npy is given the logits.
)";

// How the published weights expect their images.
constexpr int kSide = 224;
constexpr double kCrop = 0.95;
constexpr std::array<float, 3> kMean = {0.485F, 0.456F, 0.406F};
constexpr std::array<float, 3> kDeviation = {0.229F, 0.224F, 0.225F};

constexpr int kShown = 5;

// u8 [height, width, 3]
Tensor read_image(const std::string& file, const kiln::Device& device) {
  int width = 0;
  int height = 0;
  int channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(file.c_str(), &width, &height, &channels, 3), stbi_image_free);
  if (!pixels || width < 1 || height < 1) {
    throw std::runtime_error(file + ": can't be read as an image");
  }
  const std::span bytes(pixels.get(), std::size_t{3} * width * height);
  return Tensor::from_bytes(std::as_bytes(bytes), {height, width, 3}, kiln::u8, device);
}

// The middle square, scaled to kSide by averaging, as f32 [1, 3, kSide, kSide].
Expr prepared(const Tensor& pixels) {
  const std::int64_t shorter = std::min(pixels.shape()[0], pixels.shape()[1]);
  const std::int64_t side =
      std::max(static_cast<std::int64_t>(shorter * kCrop), std::min<std::int64_t>(shorter, kSide));
  Expr image = transpose(pixels, {2, 0, 1});
  for (const int axis : {0, 1}) {
    const std::int64_t margin = (pixels.shape()[axis] - side) / 2;
    image = slice(image, 1 + axis, {.start = margin, .stop = margin + side});
  }
  const auto per_channel = [&](const std::array<float, 3>& values) {
    return Tensor::from_bytes(std::as_bytes(std::span(values)), {1, 3, 1, 1}, kiln::f32,
                              pixels.device());
  };
  return (adaptive_avg_pool2d(image, kSide) / 255 - per_channel(kMean)) / per_channel(kDeviation);
}

template <class Element>
std::vector<Element> elements_of(const Tensor& tensor) {
  std::vector<Element> elements(tensor.size());
  std::memcpy(elements.data(), tensor.to_bytes().data(), elements.size() * sizeof(Element));
  return elements;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 2 || arguments.size() > 3) {
    std::cerr << kUsage;
    return 2;
  }
  const std::filesystem::path folder = arguments[0];
  const kiln::Device device = kiln::Device::best();
  const Tensor pixels = read_image(arguments[1], device);
  const resnet::Model model(kiln::load(folder / "model.safetensors", device),
                            device.name() == "cpu" ? kiln::f32 : kiln::bf16);

  // Apart, so that the network's kernels serve images of every size.
  const Tensor image = kiln::eval(prepared(pixels));
  const Expr all = model.logits(image);
  const kiln::TopK best = topk(softmax(all), kShown);
  const auto [logits, chances, classes] = kiln::eval(all, best.values, best.indices);
  if (arguments.size() > 2) {
    kiln::save_npy(arguments[2], logits);
  }

  std::vector<std::string> labels(logits.size());
  std::ifstream names(folder / "labels.txt");
  for (std::string& label : labels) {
    std::getline(names, label);
  }
  const std::vector<float> shares = elements_of<float>(chances);
  const std::vector<std::int64_t> numbers = elements_of<std::int64_t>(classes);
  for (int place = 0; place < kShown; ++place) {
    std::cout << std::fixed << std::setprecision(1) << std::setw(5) << 100 * shares[place]
              << "%  class " << numbers[place] << "  " << labels[numbers[place]] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
