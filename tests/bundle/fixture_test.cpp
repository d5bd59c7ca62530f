// Bundles that the first release made. If one of these fails, mend the reader or the runtime.
#include <cmath>
#include <numeric>

#include "jit/bundle/bundle_state.hpp"
#include "runtime/kernel_resources.hpp"
#include "tests/bundle/helpers.hpp"
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

Bundle fixture(const std::string& name) {
  return Bundle::load(fixtures_folder() + "/bundles/" + name);
}

std::vector<double> values_of(const HostArray& array) {
  std::vector<double> values;
  for (std::int64_t i = 0; i < array.size(); ++i) {
    values.push_back(array.get(i).to_double());
  }
  return values;
}

/// The largest error in a softmax of each row, relative to the true value.
double softmax_error(std::span<const double> x, std::span<const float> y, std::size_t length) {
  double worst = 0;
  for (std::size_t row = 0; row < y.size(); row += length) {
    double total = 0;
    for (std::size_t i = row; i < row + length; ++i) {
      total += x[i];
    }
    for (std::size_t i = row; i < row + length; ++i) {
      const double error = std::abs(y[i] * total / x[i] - 1);
      worst = error <= worst ? worst : (std::isnan(error) ? 1 : error);
    }
  }
  return worst;
}

}  // namespace

TEST_CASE("version 1: a reduction is right for every length in its range") {
  const HostArray input = Random(1).array(f32, {3 * 2048});
  std::vector<double> powers = values_of(input);
  std::ranges::transform(powers, powers.begin(), [](double x) { return std::exp(x * 0.5); });
  const Tensor x = upload(input);
  const NoCompiler no_compiler;
  const Function function = fixture("version1.kpack").function("scaled_softmax");
  double worst = 0;
  for (std::int64_t length = 1; length <= 2048; ++length) {
    const Tensor y = upload(filled(f32, {3, length}, -1));
    function.run(x.device().default_stream(), {x.as_strided({3, length}, {length, 1}), 0.5}, {y});
    worst = std::max(worst, softmax_error(powers, elements<float>(y), length));
  }
  CHECK(worst < 1e-5);
}

TEST_CASE("version 1: a matmul is right for every number of rows in its range") {
  Random random(2);
  const HostArray left = random.array(bf16, {300, 64}, Values::whole);
  const HostArray right = random.array(bf16, {128, 64}, Values::whole);
  const std::vector<double> a = values_of(left);
  const std::vector<double> b = values_of(right);
  std::vector<float> expected;
  for (std::int64_t i = 0; i < 300; ++i) {
    for (std::int64_t j = 0; j < 128; ++j) {
      const double sum = std::inner_product(&a[i * 64], &a[i * 64] + 64, &b[j * 64], 0.0);
      expected.push_back(static_cast<float>(std::max(sum, 0.0)));
    }
  }
  const Tensor x = upload(left);
  const Tensor w = upload(right);
  const NoCompiler no_compiler;
  const Function function = fixture("version1.kpack").function("layer");
  const Tensor poison = upload(filled(f32, {300, 128}, -1));
  for (std::int64_t rows = 1; rows <= 300; ++rows) {
    const Tensor y = poison.to(poison.device()).as_strided({rows, 128}, {128, 1});
    function.run(x.device().default_stream(), {x.as_strided({rows, 64}, {64, 1}), w}, {y});
    CHECK_MESSAGE(std::ranges::equal(elements<float>(y), std::span(expected).first(rows * 128)),
                  rows);
  }
}

TEST_CASE("version 1: temporaries, strides and faults") {
  std::vector<double> numbers(128);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Tensor table = upload(array_of(f32, numbers)).as_strided({16, 8}, {1, 16});
  const NoCompiler no_compiler;
  const Function function = fixture("version1.kpack").function("centred_rows");
  const std::vector<Tensor> results =
      function.call({table, upload(array_of(i64, {3, 0, 15, 3, 9}))});
  std::vector<float> expected;
  for (const int row : {3, 0, 15, 3, 9}) {
    for (int column = 0; column < 8; ++column) {
      expected.push_back(static_cast<float>(row + 16 * column - (8 * 30 + 5 * 16 * 28)));
    }
  }
  CHECK(elements<float>(results[0]) == expected);
  CHECK(elements<std::int64_t>(results[1]) == std::vector<std::int64_t>{6, 0, 30, 6, 18});
  function.call({table, upload(array_of(i64, {3, 0, 16, 3, 9}))});
  check_fails(ErrorKind::fault, "16", [] { device_under_test().synchronize(); });
}

TEST_CASE("version 1: a custom kernel") {
  const Bundle bundle = fixture("version1_kernels.kpack");
  const bundle::ContentsReader& contents = detail::BundleState::of(bundle).contents();
  for (const bundle::TargetPart& part : contents.index().kernels.at(0).targets) {
    CAPTURE(part.target);
    const bundle::StoredImage image = contents.image(part);
    CHECK(image.parameters.at(2).name == "scale");
    if (part.target.starts_with("emu:")) {
      continue;
    }
    // As cuobjdump and llvm-readelf give them. Hopper keeps 1 KiB of each block's for itself.
    const auto resources = runtime::resources_of(contents.binary(image.binary), image.binary.entry);
    CHECK(resources.shared_bytes == (part.target == "sm_90a" ? 1280 : 256));
    CHECK(resources.registers == (part.target == "gfx942" ? 3 : 12));
  }
  const NoCompiler no_compiler;
  const Tensor x = random_tensor(f32, {64});
  const Tensor y = upload(filled(f32, {64}, -1));
  const float offset = 3;
  const Kernel reverse = bundle.kernel("reverse");
  reverse.write(x.device().default_stream(), "offset", std::as_bytes(std::span(&offset, 1)));
  reverse.launch(Grid::dynamic(1, 64), {y, x, 2});
  std::vector<float> expected = elements<float>(x);
  std::ranges::reverse(expected);
  std::ranges::transform(expected, expected.begin(), [](float value) { return value * 2 + 3; });
  CHECK(elements<float>(y) == expected);
}

TEST_CASE("version 1: a custom kernel's spans, views and containers") {
  using Numbers = std::vector<int>;
  const Tensor keys = upload(array_of(i32, {7, 4, 7, 7}));
  const Tensor table = upload(filled(i32, {2, 4}, -1));
  const Vector<int> odd(8, keys.device());
  const Queue<int> even(8, keys.device());
  const HashMap<int, int> counts(8, keys.device());
  fixture("version1_kernels.kpack")
      .kernel("tally")
      .launch(4, {keys, table.as_strided({4, 2}, {1, 4}), odd, even, counts});
  CHECK(elements<int>(table) == Numbers{-1, -1, -1, -1, 11, 8, 11, 11});
  CHECK(elements<int>(odd.items()) == Numbers{7, 7, 7});
  CHECK(elements<int>(even.pop(8)) == Numbers{4});
  CHECK(elements<int>(counts.find(keys).values) == Numbers{3, 1, 3, 3});
}

TEST_CASE("version 1: every plan and binary of every target can be read") {
  const Bundle bundle = fixture("version1.kpack");
  const bundle::ContentsReader& contents = detail::BundleState::of(bundle).contents();
  std::size_t tensor_maps = 0;
  for (const bundle::StoredFunction& function : contents.index().functions) {
    CHECK(function.targets.size() == 4);
    for (const bundle::TargetPart& part : function.targets) {
      for (const bundle::Family& family : contents.families(function, part)) {
        for (const bundle::Variant& variant : family.variants) {
          const bundle::StoredPlan stored = contents.plan(function, family, variant);
          tensor_maps += stored.plan.launches.at(0).tensor_maps.size();
          for (const bundle::StoredBinary& binary : stored.kernels) {
            CHECK(!contents.binary(binary).code.empty());
          }
        }
      }
    }
  }
  CHECK(tensor_maps > 0);
}

}  // namespace kiln::test
