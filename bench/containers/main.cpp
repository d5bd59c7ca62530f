// The hash map's inserts and look-ups at 50% load, beside kernels that only write or read one
// random slot for each key:  kiln_hash_map [KEYS]
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <kiln/kiln.hpp>
#include <vector>

#include "embedded/hash_map.hpp"

namespace {

using namespace kiln;

/// The median over a few runs of `work`, each after `prepare`, by the device's clock.
template <class Prepare, class Work>
double device_seconds(const Stream& stream, const Prepare& prepare, const Work& work) {
  std::vector<double> times(7);
  for (double& time : times) {
    prepare();
    const Event start = stream.record();
    work();
    time = stream.record().seconds_since(start);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void report(const std::string& what, std::int64_t count, double seconds, double bare_seconds) {
  const double billions = static_cast<double>(count) / 1e9;
  fmt::print("{:<26} {:7.3f} G/s   bare {:7.3f} G/s   ratio {:.2f}\n", what, billions / seconds,
             billions / bare_seconds, bare_seconds / seconds);
}

/// Keys and values are both a Word. False if the map gave a wrong answer.
template <class Word>
bool measure(const Device& device, std::int64_t count) {
  const DType dtype = sizeof(Word) == 4 ? u32 : u64;
  const std::string word(dtype_name(dtype));
  const Stream stream = device.default_stream();
  const Kernel bare = Kernel::parse(embedded::hash_map_kernels, "bare<kiln::" + word + ">");
  const Tensor keys = Tensor::empty({count}, dtype, device);
  const Tensor values = Tensor::empty({count}, dtype, device);
  const Tensor results = Tensor::empty({count}, dtype, device);
  const Tensor slots = Tensor::empty({2 * count, 2}, dtype, device);  // As many as the map has.
  const auto run_bare = [&](const char* step) {
    bare.launch(count, {step[0], keys, values, slots, results});
  };
  run_bare("draw");

  const HashMap<Word, Word> map(count, stream);
  const auto nothing = [] {};
  const double insert =
      device_seconds(stream, [&] { map.clear(); }, [&] { map.insert(keys, values); });
  const double find = device_seconds(stream, nothing, [&] { map.find(keys); });
  const double write = device_seconds(stream, nothing, [&] { run_bare("write"); });
  const double read = device_seconds(stream, nothing, [&] { run_bare("read"); });
  report(fmt::format("HashMap<{0}, {0}> insert", word), count, insert, write);
  report(fmt::format("HashMap<{0}, {0}> find", word), count, find, read);
  return map.size() == count && map.find(keys).values.to_bytes() == values.to_bytes();
}

}  // namespace

int main(int argc, char** argv) try {
  const Device device = Device::best();
  const bool gpu = device.name().starts_with("cuda") || device.name().starts_with("hip");
  const std::int64_t count = argc > 1 ? std::atoll(argv[1]) : (gpu ? 1 << 25 : 1 << 16);
  if (count < 1 || count > std::int64_t{1} << 31) {
    fmt::print(stderr, "usage: kiln_hash_map [KEYS], with 1 to 2147483648 keys\n");
    return 2;
  }
  fmt::print("{}: {} keys in {} slots\n", device.description(), count, 2 * count);
  if (!measure<std::uint32_t>(device, count) || !measure<std::uint64_t>(device, count)) {
    fmt::print(stderr, "the map does not hold what was inserted\n");
    return 1;
  }
  return 0;
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
