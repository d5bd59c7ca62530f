// A plan of many kernels gives the same bits when it is launched plainly, as a new graph, as a
// patched one and as a kept one.
#include <doctest/doctest.h>

#include <random>

#include "kiln/kiln.hpp"
#include "tests/support/device.hpp"

namespace kiln::test {
namespace {

Tensor random_halves(const Shape& shape, std::mt19937& random) {
  std::vector<std::uint16_t> bits(shape[0] * shape[1]);
  for (std::uint16_t& each : bits) {
    // A bf16 of either sign, from 1/8 to 1/2.
    each = static_cast<std::uint16_t>(0x3e00U | (random() & 0x80ffU));
  }
  return Tensor::from_bytes(std::as_bytes(std::span(bits)), shape, bf16, device_under_test());
}

TEST_CASE("a replayed plan follows its pointers, numbers and sizes") {
  constexpr std::string_view kText = R"(
def f(x: bf16[N, 256], w: bf16[256, 256], by: f32):
    h = softmax(x @ w, axis=-1)
    h = rms_norm(h @ w, w[0])
    h = softmax(h @ w, axis=0)
    return (h @ w) * by
)";
  std::mt19937 random(1);
  const Stream stream(device_under_test());
  const std::vector<Tensor> weights = {random_halves({256, 256}, random),
                                       random_halves({256, 256}, random)};
  const Tensor rows = random_halves({512, 256}, random);
  const Tensor results = random_halves({256, 256}, random);
  const Tensor poison = random_halves({256, 256}, random);
  device_under_test().synchronize();
  const Function replayed = Function::parse(kText);
  std::vector<Stream> others;
  struct Call {
    std::int64_t size;
    std::int64_t start;
    std::size_t weight;
    double by;
  };
  for (const Call& call : std::vector<Call>{{256, 0, 0, 1},
                                            {256, 0, 0, 1},
                                            {256, 0, 0, 1},
                                            {256, 0, 0, 2},
                                            {256, 64, 0, 3},
                                            {256, 128, 0, 4},
                                            {256, 0, 1, 1},
                                            {192, 0, 1, 1},
                                            {192, 0, 1, 1},
                                            {256, 0, 0, 1},
                                            {256, 0, 1, 1}}) {
    const Tensor x = rows.as_strided({call.size, 256}, {256, 1}, call.start * 256);
    const Tensor y = results.as_strided({call.size, 256}, {256, 1});
    results.copy_from(stream, poison);
    const std::int64_t before = statistics().launches;
    replayed.run(stream, {x, weights[call.weight], call.by}, {y});
    CHECK(statistics().launches - before >= 4);
    // A stream's first call is never a graph.
    const Stream& unused = others.emplace_back(device_under_test());
    const Tensor plain = replayed.call(unused, {x, weights[call.weight], call.by})[0];
    unused.synchronize();
    stream.synchronize();
    CHECK(y.to_bytes() == plain.to_bytes());
  }
}

}  // namespace
}  // namespace kiln::test
