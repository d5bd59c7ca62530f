// Tuning the parameters of a custom kernel.
#include <doctest/doctest.h>

#include "kiln/tune.hpp"
#include "tests/support/device.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

// Way 0 is right and slow, and way 1 right and quick. Each of the others has a fault.
constexpr std::string_view kWaysSource = R"(
__global__ void twice(kiln::Span<const float> x, kiln::Span<float> y, kiln::Span<int> used) {
  static_assert(WAY != 4, "this way does not compile");
  const long long i = kiln::thread_index();
  if (i < x.size() + (WAY == 2 ? -1 : WAY == 3)) {
    float value = x[i];
    // The result needs this loop, or ptxas would remove it, even with a volatile counter.
    for (int delay = 0; delay < (WAY == 0 ? 10000 : 0); ++delay) value = fmaxf(value, value - 1);
    y[i] = 2 * value;
  }
  if (i == 0) KILN_ASSERT(used[0] == 0), used[0] += 1;
})";

KernelSearch ways_to_double() {
  return {
      .parameters = {{"WAY", {0, 1, 2, 3, 4}}, {"BLOCK", {64, 2048}}},
      .grid = [](const KernelSettings& settings) { return Grid::dynamic(2, settings.at("BLOCK")); },
      .allows = [](const KernelSettings& settings) { return settings.at("BLOCK") == 64; }};
}

TEST_CASE("the tuner finds a custom kernel's quickest right settings, and stores them") {
  if (is_gpu_sanitized()) {
    return skip("compute-sanitizer adds far more to a launch than the slow way does");
  }
  const TemporaryFolder folder;
  const ScopedVariable place("KILN_TUNING_DIR", folder / "tuning");
  const Kernel kernel = Kernel::parse(kWaysSource);
  const KernelSearch search = ways_to_double();
  const Tensor x = upload(filled(f32, {100}, 3));
  // It holds the right answer already, which must not hide the way that leaves some unwritten.
  const GuardedTensor y(filled(f32, {100}, 6), Arrangement::misaligned);
  const Tensor used = upload(filled(i32, {1}, 0));
  const std::vector<KernelArgument> arguments = {x, y.tensor(), used};
  CHECK(!tuned(kernel, search, arguments).is_stored);
  CHECK(tuned(kernel, search, arguments).settings.at("WAY") == 0);

  const Tuning tuning = tune(kernel, search, arguments);
  const Tuning::Problem& problem = tuning.problems.at(0);
  REQUIRE(problem.candidates.size() == 5);
  CHECK(problem.candidates[problem.winner].name == "BLOCK=64 WAY=1");
  const auto is_rejected_for = [&](int way, std::string_view words) {
    INFO(problem.candidates[way].rejection);
    CHECK(problem.candidates[way].rejection.find(words) != std::string::npos);
  };
  is_rejected_for(2, "1 of the 100 elements of parameter");
  is_rejected_for(3, "index 100 is out of range");
  is_rejected_for(4, "this way does not compile");
  CHECK(y.is_untouched());
  CHECK(download(used).get(0).bits == 0);
  CHECK(folder.files() == std::vector<std::string>{tuning.file});

  const TunedKernel best = tuned(Kernel::parse(kWaysSource), search, arguments);
  CHECK(best.is_stored);
  CHECK(best.settings == KernelSettings{{"BLOCK", 64}, {"WAY", 1}});
  const GuardedTensor fresh = GuardedTensor::poisoned(f32, {100});
  best.kernel.launch(best.grid, {x, fresh.tensor(), used});
  check_identical({filled(f32, {100}, 6)}, {download(fresh.tensor())});

  CHECK(!tuned(kernel, search, {upload(filled(f32, {99}, 3)), y.tensor(), used}).is_stored);
  CHECK(!tuned(Kernel::parse(std::string(kWaysSource) + "\n// Changed."), search, arguments)
             .is_stored);
}

TEST_CASE("a search that makes no sense is refused") {
  const TemporaryFolder folder;
  const ScopedVariable place("KILN_TUNING_DIR", folder / "tuning");
  const Kernel kernel = Kernel::parse(kWaysSource);
  const Tensor x = upload(filled(f32, {100}, 3));
  const auto refuses = [&](const std::string& words, const auto& change) {
    KernelSearch search = ways_to_double();
    change(search);
    check_fails(ErrorKind::argument, words,
                [&] { tune(kernel, search, {x, x, KernelArgument::address(x.data())}); });
  };
  refuses("needs parameters and a grid", [](KernelSearch& search) { search.grid = nullptr; });
  refuses("WAY needs one or more values",
          [](KernelSearch& search) { search.parameters["WAY"] = {}; });
  refuses("the name of a macro", [](KernelSearch& search) { search.parameters["A\nB"] = {1}; });
  refuses("does not allow its defaults",
          [](KernelSearch& search) { search.parameters["BLOCK"] = {1}; });
  refuses("can't copy argument 2", [](KernelSearch& /*search*/) {});
  CHECK(folder.files().empty());
}

}  // namespace
}  // namespace kiln::test
