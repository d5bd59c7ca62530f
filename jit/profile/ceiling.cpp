#include "jit/profile/ceiling.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <mutex>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "runtime/access.hpp"
#include "runtime/cuda/backend.hpp"

namespace kiln::profiling {
namespace {

thread_local bool measuring_ceiling = false;

/// The operations that a multiprocessor can do in a clock, without sparsity, by the operands' type.
struct MultiprocessorRates {
  int generation;
  int f32;
  int f64;
  int half;  ///< With f32 sums, on the professional cards. GeForce ones of 86 and 89 reach half.
  int byte;
};

constexpr auto kMultiprocessorRates = std::to_array<MultiprocessorRates>({
    {75, 128, 4, 1024, 2048},
    {80, 128, 128, 2048, 4096},
    {86, 256, 4, 1024, 2048},
    {89, 256, 4, 1024, 2048},
    {90, 256, 256, 4096, 8192},
});

std::optional<Ceiling> nominal_ceiling(const runtime::Device& device, DType dtype) {
  const Target& target = device.target();
  const auto* rates =
      std::ranges::find(kMultiprocessorRates, target.generation, &MultiprocessorRates::generation);
  if (target.backend != Backend::cuda || rates == kMultiprocessorRates.end()) {
    return std::nullopt;
  }
  const runtime::CudaClocks clocks = runtime::cuda_clocks(device);
  if (clocks.memory_bytes_per_second <= 0 || clocks.hertz <= 0) {
    return std::nullopt;
  }
  const int per_clock = dtype == f64              ? rates->f64
                        : dtype_bytes(dtype) == 1 ? rates->byte
                        : dtype_bytes(dtype) == 2 ? rates->half
                                                  : rates->f32;
  return Ceiling{clocks.memory_bytes_per_second, clocks.hertz * per_clock * target.processors};
}

/// The best of a few calls of the one-argument `program` on what `input` makes.
double shortest_seconds(const Device& device, const std::string& input,
                        const std::string& program) {
  constexpr int kTries = 4;
  const Stream stream(device);
  const Tensor x = Function::parse("def input():\n    return " + input).call(stream, {}).front();
  const Function function =
      Function::parse(fmt::format("def probe(x: {}[{}, {}]):\n    return {}", dtype_name(x.dtype()),
                                  x.shape()[0], x.shape()[1], program));
  const std::vector<Tensor> results = function.call(stream, {x});
  double shortest = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kTries; ++i) {
    const Event start = stream.record();
    function.run(stream, {x}, results);
    shortest = std::min(shortest, stream.record().seconds_since(start));
  }
  return shortest;
}

std::string filled(std::int64_t size, DType dtype) {
  return fmt::format("astype(ones([{0}, {0}]), {1})", size, dtype_name(dtype));
}

/// With no `dtype`, the bytes a second. 0 where that can't be timed, as with no compiler.
double measured_rate(runtime::Device& device, std::optional<DType> dtype) {
  static const Immortal<std::mutex> mutex;
  static const Immortal<std::map<std::pair<runtime::Device*, std::optional<DType>>, double>> known;
  const std::scoped_lock lock(*mutex);
  const auto [entry, is_new] = known->try_emplace({&device, dtype}, 0);
  if (!is_new) {
    return entry->second;
  }
  // The copy is larger than a last-level cache.
  const bool is_gpu = device.target().is_gpu();
  const std::int64_t size = dtype ? (is_gpu ? 4096 : 768) : (is_gpu ? 8192 : 4096);
  const auto elements = static_cast<double>(size * size);
  measuring_ceiling = true;
  try {
    const double work =
        dtype ? 2 * elements * static_cast<double>(size) : 2 * elements * sizeof(float);
    entry->second =
        work / shortest_seconds(runtime::Access::wrap(device), filled(size, dtype.value_or(f32)),
                                dtype ? "x @ x" : "-x");
  } catch (const std::exception& error) {
    logging::info("can't measure the ceiling of {}: {}", device.name(), error.what());
  }
  measuring_ceiling = false;
  return entry->second;
}

}  // namespace

Ceiling ceiling_of(runtime::Device& device, std::optional<DType> multiplies) {
  if (device.target().emulated) {
    return {};
  }
  const DType dtype = multiplies.value_or(f32);
  if (const std::optional<Ceiling> nominal = nominal_ceiling(device, dtype)) {
    return *nominal;
  }
  return {measured_rate(device, std::nullopt), measured_rate(device, dtype), true};
}

bool is_measuring_ceiling() {
  return measuring_ceiling;
}

}  // namespace kiln::profiling
