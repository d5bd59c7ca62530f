#include <algorithm>
#include <array>
#include <atomic>
#include <latch>
#include <memory>
#include <thread>

#include "base/error.hpp"
#include "cache/disk_store.hpp"
#include "cache/memory_cache.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using cache::DiskStore;
using cache::Key;

Key key_of(std::string_view text) {
  return Key::of(std::array{text});
}

TEST_CASE("every cut and every flipped bit of an entry is a miss") {
  const TemporaryFolder folder;
  const DiskStore store(folder.path());
  store.write(key_of("a"), "payload");
  REQUIRE(store.read(key_of("a")) == "payload");
  const std::string path = folder.files().at(0);
  const std::string entry = contents_of(path);
  const auto is_miss = [&](const std::string& damaged) {
    write_file(path, damaged, {.durable = false});
    return !store.read(key_of("a"));
  };
  for (std::size_t bit = 0; bit < entry.size() * 8; ++bit) {
    std::string flipped = entry;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << bit % 8));
    CHECK(is_miss(flipped));
    CHECK(is_miss(entry.substr(0, bit / 8)));
  }
  CHECK(is_miss(entry + '\0'));
  CHECK_FALSE(is_miss(entry));
}

TEST_CASE("an entry under another's name is a miss") {
  const TemporaryFolder folder;
  const DiskStore store(folder.path());
  store.write(key_of("a"), "payload");
  const fs::path path = folder.files().at(0);
  fs::rename(path, path.parent_path() / key_of("b").hex());
  CHECK(store.contains(key_of("b")));
  CHECK_FALSE(store.read(key_of("b")));
}

TEST_CASE("the cache is private, and is where the environment says") {
  const TemporaryFolder folder;
  const auto lands_in = [&](const std::string& expected) {
    DiskStore::of(options()).write(key_of("a"), "payload");
    return DiskStore(folder / expected).contains(key_of("a"));
  };
  const ScopedVariable unset("KILN_CACHE_DIR", nullptr);
  const ScopedVariable relative("XDG_CACHE_HOME", "relative");
  const ScopedVariable home("HOME", folder / "home");
  CHECK(lands_in("home/.cache/kiln"));
  const ScopedVariable shared("XDG_CACHE_HOME", folder / "xdg");
  CHECK(lands_in("xdg/kiln"));
  const ScopedVariable own("KILN_CACHE_DIR", folder / "a b/c");
  CHECK(lands_in("a b/c"));
  for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
    CHECK((entry.status().permissions() & fs::perms(0077)) == fs::perms::none);
  }
}

TEST_CASE("a reader sees a whole entry while others write it") {
  const TemporaryFolder folder;
  const DiskStore store(folder.path());
  const std::array payloads = {std::string(50'000, 'a'), std::string(70'000, 'b')};
  store.write(key_of("k"), payloads[0]);
  const auto keep_writing = [&](const std::stop_token& stop, int which) {
    while (!stop.stop_requested()) {
      store.write(key_of("k"), payloads[which]);
    }
  };
  const std::jthread first(keep_writing, 0);
  const std::jthread second(keep_writing, 1);
  for (int trial = 0; trial < 200; ++trial) {
    CHECK(std::ranges::count(payloads, store.read(key_of("k"))) == 1);
  }
}

TEST_CASE("memory holds the values used last, and an evicted one stays valid for its user") {
  cache::MemoryCache<std::shared_ptr<int>> memory(64);
  std::vector<std::weak_ptr<int>> made;
  const auto get = [&](int number) {
    return memory.get(key_of(std::to_string(number)), [&] {
      auto value = std::make_shared<int>(number);
      made.push_back(value);
      return value;
    });
  };
  const std::shared_ptr<int> held = get(-1);
  for (int number = 0; number < 2000; ++number) {
    CHECK(*get(number) + *get(0) == number);
  }
  CHECK(made.size() == 2001);
  CHECK(std::ranges::count(made, false, &std::weak_ptr<int>::expired) == 65);
  CHECK_FALSE(memory.contains(key_of("-1")));
  CHECK(*held == -1);
}

TEST_CASE("threads that want one value share one making of it, and a failure is not kept") {
  cache::MemoryCache<int> memory(1);
  check_fails(ErrorKind::compile, "broken", [&] {
    memory.get(key_of("k"), []() -> int { fail(ErrorKind::compile, "broken"); });
  });
  constexpr int kThreads = 16;
  std::latch started(kThreads);
  std::atomic<int> makings = 0;
  std::atomic<int> sum = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      started.count_down();
      sum += memory.get(key_of("k"), [&] {
        started.wait();
        return 6 + ++makings;
      });
    });
  }
  threads.clear();
  CHECK(makings == 1);
  CHECK(sum == 7 * kThreads);
}

}  // namespace
}  // namespace kiln::test
