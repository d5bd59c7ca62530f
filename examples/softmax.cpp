// Softmax with a temperature: prepared once, then run on the caller's own stream and buffers.
#include <array>
#include <cmath>
#include <cstring>
#include <iostream>
#include <kiln/kiln.hpp>

int main() try {
  const kiln::Device device = kiln::Device::best();
  const kiln::Stream stream(device);

  const auto probabilities =
      kiln::jit([](const kiln::Expr& x, const kiln::Expr& heat) { return softmax(x / heat); },
                {.dynamic = {{.arg = 0, .axis = 0, .name = "rows"}}});

  std::array<float, 8> host = {0, std::log(4.0F), std::log(9.0F), std::log(16.0F), 7, 7, 7, 7};
  const auto x =
      kiln::Tensor::from_bytes(std::as_bytes(std::span(host)), {2, 4}, kiln::f32, device);
  const auto y = kiln::Tensor::empty({2, 4}, kiln::f32, device);

  const kiln::Plan plan = probabilities.prepare(x, 2.0);  // Compiles, or finds it in the cache.
  plan.run(stream, {x, 2.0}, {y});                        // Only launches.
  stream.synchronize();

  std::memcpy(host.data(), y.to_bytes().data(), sizeof(host));
  std::cout.precision(3);
  for (std::size_t i = 0; i < host.size(); ++i) {
    std::cout << host[i] << (i % 4 == 3 ? "\n" : " ");
  }
} catch (const kiln::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
