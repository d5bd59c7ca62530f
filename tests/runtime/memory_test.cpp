// What every device's memory does. These also run over the two drivers' doubles.
#include "kiln/memory.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "runtime/access.hpp"
#include "runtime/ledger.hpp"
#include "tests/runtime/helpers.hpp"

namespace kiln::test {
namespace {

constexpr std::int64_t kMebibyte = 1 << 20;

class ScopedLimit {
 public:
  ScopedLimit(const Device& device, std::size_t bytes) : device_(device) {
    set_memory_limit(device, bytes);
  }
  ScopedLimit(const ScopedLimit&) = delete;
  ScopedLimit& operator=(const ScopedLimit&) = delete;
  ~ScopedLimit() { runtime::Access::of(device_).ledger().set_limit(std::nullopt); }

 private:
  Device device_;
};

Tensor mebibytes_on(const Device& device, std::int64_t count,
                    MemoryKind kind = MemoryKind::device) {
  return Tensor::empty({count, kMebibyte}, u8, device, kind);
}

/// With nothing cached.
MemoryUsage settled_usage(const Device& device) {
  release_cached_memory(device);
  reset_peak_memory(device);
  return memory_usage(device);
}

TEST_SUITE_BEGIN("memory");

TEST_CASE("the figures and the list follow tensors of every kind, and temporaries") {
  for (const Device& device : every_device()) {
    INFO(device.name());
    const MemoryUsage start = settled_usage(device);
    const std::size_t listed = live_allocations(device).size();
    CHECK(start.cached == 0);
    CHECK(start.free > 0);
    CHECK(start.free <= start.total);
    CHECK_FALSE(start.limit);
    {
      const Tensor view = mebibytes_on(device, 2).as_strided({3}, {1});
      const Tensor pinned = mebibytes_on(device, 4, MemoryKind::pinned);
      mebibytes_on(device, 16);
      const Tensor unified = Tensor::empty({kMebibyte}, f32, device, MemoryKind::unified);
      const Tensor shared = mebibytes_on(device, 2, MemoryKind::shared);
      runtime::Stream& stream = *runtime::Access::of(device).default_stream();
      stream.lock_workspace(kMebibyte);
      const MemoryUsage now = memory_usage(device);
      const std::vector<Allocation> live = live_allocations(device);
      stream.unlock_workspace();

      CHECK(now.used == start.used + 9 * kMebibyte);
      CHECK(now.peak == start.used + 18 * kMebibyte);
      CHECK(now.pinned == start.pinned + 4 * kMebibyte);
      REQUIRE(live.size() == listed + 5);
      CHECK(live[listed].address == view.data());
      CHECK(live[listed].bytes == 2 * kMebibyte);
      CHECK(live[listed].purpose == "u8[2, 1048576]");
      CHECK(live[listed + 1].memory == MemoryKind::pinned);
      CHECK(live[listed + 2].purpose == "f32[1048576]");
      CHECK(live[listed + 3].memory == MemoryKind::shared);
      CHECK(live[listed + 4].purpose == "temporaries");
    }
    const MemoryUsage end = settled_usage(device);
    CHECK(end.used == start.used);
    CHECK(end.peak == start.used);
    CHECK(end.cached == 0);
    CHECK(end.pinned == start.pinned);
    CHECK(live_allocations(device).size() == listed);
  }
}

TEST_CASE("a limit is met from the cache first, then by an error with the figures") {
  for (const Device& device : every_device()) {
    INFO(device.name());
    REQUIRE(settled_usage(device).used == 0);
    const ScopedLimit limit(device, 10 * kMebibyte);
    const Tensor kept = random_tensor({4, kMebibyte}, device);
    const std::vector<std::byte> before = kept.to_bytes();
    mebibytes_on(device, 3);
    for (const MemoryKind kind : {MemoryKind::device, MemoryKind::unified, MemoryKind::shared}) {
      CHECK(mebibytes_on(device, 6, kind).size() > 0);
      check_fails(ErrorKind::out_of_memory,
                  device.name() +
                      " is out of memory: there is no room for 8.00 MiB; Kiln uses 4.00 MiB (peak "
                      "10.00 MiB) under a limit of 10.00 MiB, and ",
                  [&] { mebibytes_on(device, 8, kind); });
    }
    CHECK(mebibytes_on(device, 12, MemoryKind::pinned).size() > 0);
    check_fails(ErrorKind::out_of_memory, "no room",
                [&] { mebibytes_on(device, std::int64_t{1} << 42, MemoryKind::pinned); });

    // Below what is in use, it takes nothing away and allows nothing more.
    std::optional<Tensor> extra = mebibytes_on(device, 2);
    set_memory_limit(device, 5 * kMebibyte);
    extra.reset();
    check_fails(ErrorKind::out_of_memory, "limit of 5.00", [&] { mebibytes_on(device, 2); });
    CHECK(mebibytes_on(device, 1).size() > 0);
    CHECK(memory_usage(device).limit == 5 * kMebibyte);
    CHECK(kept.to_bytes() == before);
  }
}

TEST_CASE("threads that compete for a limit never pass it") {
  for (const Device& device : every_device()) {
    INFO(device.name());
    const std::size_t most = settled_usage(device).used + kMebibyte;
    const ScopedLimit limit(device, most);
    std::vector<std::jthread> threads;
    for (std::int64_t thread = 1; thread <= 8; ++thread) {
      threads.emplace_back([&, thread] {
        for (int turn = 0; turn < 50; ++turn) {
          try {
            const Tensor held = Tensor::empty({thread, 65536}, u8, device);
            std::this_thread::yield();
            const MemoryUsage now = memory_usage(device);
            CHECK(now.used + now.cached <= most);
          } catch (const Error& error) {
            CHECK(error.kind() == ErrorKind::out_of_memory);
          }
        }
      });
    }
    threads.clear();
    CHECK(memory_usage(device).peak <= most);
    CHECK(memory_usage(device).used == most - kMebibyte);
  }
}

TEST_CASE("copies go between every two devices and kinds of memory, on any device's stream") {
  const std::vector<Device> all = every_device();
  const Shape shape = {3, 1001};
  for (const Device& from : all) {
    for (const Device& to : all) {
      for (const Stream& stream : {Stream(from), Stream(to), Stream(all.front())}) {
        for (const MemoryKind kind :
             {MemoryKind::device, MemoryKind::pinned, MemoryKind::unified}) {
          INFO(from.name(), " to ", to.name(), " by ", stream.device().name());
          const Tensor original = random_tensor(shape, from);
          const Tensor source = original.to(from, kind);
          const Tensor target = random_tensor(shape, to);
          const Tensor back = random_tensor(shape, from).to(from, kind);
          from.synchronize();
          to.synchronize();
          target.copy_from(stream, source);
          back.copy_from(stream, target);
          stream.synchronize();
          const std::vector<std::byte> expected = original.to_bytes();
          CHECK(back.memory() == kind);
          CHECK(target.to_bytes() == expected);
          CHECK(back.to_bytes() == expected);
          CHECK((kind == MemoryKind::device ||
                 std::memcmp(back.data(), expected.data(), expected.size()) == 0));
        }
      }
    }
  }
  // In several pieces, where it goes through the host.
  const Tensor large = random_tensor({17 * kMebibyte + 3}, all.front());
  CHECK(large.to(all[1]).to_bytes() == large.to_bytes());
}

TEST_CASE("a copy that does not fit is refused, and changes nothing") {
  const Device device("cpu");
  const Stream stream(device);
  const Tensor square = random_tensor({4, 4}, device);
  const std::vector<std::byte> before = square.to_bytes();
  check_fails(ErrorKind::shape, "the source is u8[16], but the destination is u8[4, 4]",
              [&] { square.copy_from(stream, random_tensor({16}, device)); });
  check_fails(ErrorKind::dtype, "the source is i8[4, 4]",
              [&] { square.copy_from(stream, Tensor::empty({4, 4}, i8, device)); });
  check_fails(ErrorKind::argument, "the source is strided",
              [&] { square.copy_from(stream, square.as_strided({4, 4}, {1, 4})); });
  check_fails(ErrorKind::argument, "overlap", [&] {
    square.as_strided({8}, {1}).copy_from(stream, square.as_strided({8}, {1}, 4));
  });
  check_fails(ErrorKind::argument, "unknown kind of memory 9",
              [&] { Tensor::empty({1}, u8, device, MemoryKind{9}); });
  square.copy_from(stream, square);
  CHECK(square.to_bytes() == before);
}

TEST_SUITE_END();

}  // namespace
}  // namespace kiln::test
