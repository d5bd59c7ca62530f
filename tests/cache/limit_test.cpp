#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <random>
#include <thread>

#include "cache/disk_store.hpp"
#include "cache/upkeep.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::uint64_t kMebibyte = 1 << 20;

cache::Key numbered_key(int number) {
  const std::string text = std::to_string(number);
  return cache::Key::of(std::array<std::string_view, 1>{text});
}

/// Of up to `most` bytes, and different for each number.
std::string numbered_payload(int number, int most = 20'000) {
  return std::to_string(number) + std::string(number * 7919 % most, static_cast<char>(number));
}

struct LimitedCache {
  void write(int number, int most = 20'000) const {
    store.write(numbered_key(number), numbered_payload(number, most));
  }

  bool has(int number) const { return store.contains(numbered_key(number)); }
  std::string path_of(int number) const { return folder / "v1/" + numbered_key(number).hex(); }

  std::uint64_t bytes_on_disk() const {
    std::uint64_t bytes = 0;
    for (const std::string& file : folder.files()) {
      bytes += fs::file_size(file);
    }
    return bytes;
  }

  TemporaryFolder folder;
  cache::DiskStore store{folder.path(), kMebibyte};
  cache::Upkeep upkeep{folder.path()};
};

TEST_CASE_FIXTURE(LimitedCache, "500 entries stay within 1 MiB, and the one in use survives") {
  write(0);
  for (int number = 1; number <= 500; ++number) {
    write(number);
    REQUIRE(store.read(numbered_key(0)) == numbered_payload(0));
    REQUIRE(bytes_on_disk() <= kMebibyte);
  }
  CHECK(upkeep.measure().bytes > kMebibyte * 8 / 10);
  const int others = static_cast<int>(upkeep.measure().entries) - 1;
  for (int number = 1; number <= 500; ++number) {
    CHECK(has(number) == (number > 500 - others));
  }
}

TEST_CASE_FIXTURE(LimitedCache, "a large cache keeps its limit, whatever befalls its tally") {
  constexpr std::uint64_t kLimit = 2 * kMebibyte;
  const std::string tally = folder / "v1/.kiln-tally";
  store = cache::DiskStore(folder.path(), kLimit);
  int next = 0;
  const auto fill = [&] {
    for (const int end = next + 600; next < end; ++next) {
      write(next, 100);
      if (next % 25 == 0) {
        REQUIRE(upkeep.measure().bytes <= kLimit);
      }
    }
    REQUIRE(fs::exists(tally));
  };
  fill();
  fs::resize_file(tally, 0);
  fill();
  fs::resize_file(tally, 1 << 20);
  fill();
  fs::remove(tally);
  fill();
  CHECK(upkeep.measure().bytes > kLimit * 8 / 10);
  upkeep.clear();
  CHECK(folder.files().empty());
}

TEST_CASE_FIXTURE(LimitedCache, "an entry larger than the cache evicts nothing") {
  write(1);
  const std::string warning =
      standard_error_of([&] { store.write(numbered_key(2), std::string(kMebibyte, 'x')); });
  CHECK(warning.find("too large") != std::string::npos);
  CHECK(has(1));
  CHECK_FALSE(has(2));
}

TEST_CASE_FIXTURE(LimitedCache, "only what Kiln wrote is ever deleted") {
  write(0);
  fs::create_directories(folder / "tuning");
  fs::create_directories(path_of(-1));
  const std::array strangers = {folder / "notes.txt", folder / "v1/notes.txt", path_of(-2),
                                folder / "tuning/a.json", path_of(-1) + "/inner"};
  for (const std::string& path : strangers) {
    write_file(path, "precious", {.permissions = 0644, .durable = false});
    fs::permissions(path, fs::perms(0644));
    fs::last_write_time(path, fs::file_time_type::clock::now() - 1000h);
  }
  fs::create_symlink(folder / "notes.txt", path_of(-3));
  for (int number = 1; number < 200; ++number) {
    write(number);
  }
  CHECK(upkeep.prune(kMebibyte / 2).entries > 0);
  CHECK(upkeep.clear().entries > 0);
  CHECK(upkeep.measure().entries == 0);
  CHECK(fs::is_symlink(path_of(-3)));
  store.write(numbered_key(-3), "not through the link");
  for (const std::string& path : strangers) {
    CHECK(contents_of(path) == "precious");
  }
}

TEST_CASE_FIXTURE(LimitedCache, "a killed writer's file goes by itself, and a live one's stays") {
  write(0);
  const std::string old = folder / "v1/.kiln-1-0-a.tmp";
  const std::string fresh = folder / "v1/.kiln-2-0-b.tmp";
  write_file(old, "", {.permissions = 0600, .durable = false});
  write_file(fresh, "", {.permissions = 0600, .durable = false});
  fs::last_write_time(old, fs::file_time_type::clock::now() - 1h);
  write(1);
  CHECK_FALSE(fs::exists(old));
  CHECK(fs::exists(fresh));
}

TEST_CASE_FIXTURE(LimitedCache, "200 kills while writing and evicting damage nothing") {
  constexpr int kKeys = 300;
  std::mt19937 random(1);
  for (int kills = 0; kills < 200; ++kills) {
    const int first = static_cast<int>(random() % kKeys);
    const pid_t writer = fork();
    REQUIRE(writer >= 0);
    if (writer == 0) {
      for (int number = first; number < first + 100 * kKeys; ++number) {
        write(number % kKeys);
      }
      _exit(0);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 5000));
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
    REQUIRE(upkeep.verify().faults.empty());
  }
  for (int number = 0; number < kKeys; ++number) {
    CHECK((!has(number) || store.read(numbered_key(number)) == numbered_payload(number)));
  }
  write(kKeys);
  CHECK(has(kKeys));
  CHECK(bytes_on_disk() <= kMebibyte);
}

TEST_CASE_FIXTURE(LimitedCache, "a disk that fills at any byte loses nothing, and then recovers") {
  write(1, 10);
  const std::uint64_t whole = fs::file_size(path_of(1));
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  standard_error_of([&] {
    for (rlim_t room = 0; room < whole; ++room) {
      const rlimit tight = {room, usual.rlim_max};
      setrlimit(RLIMIT_FSIZE, &tight);
      write(1, 10);
      write(2, 10'000);
    }
    setrlimit(RLIMIT_FSIZE, &usual);
    std::clearerr(stderr);
  });
  std::signal(SIGXFSZ, handler);
  CHECK(folder.files().size() == 1);
  CHECK(store.read(numbered_key(1)) == numbered_payload(1, 10));
  write(2);
  CHECK(store.read(numbered_key(2)) == numbered_payload(2));
}

TEST_CASE_FIXTURE(LimitedCache, "seeds are read in turn, and never changed") {
  write(1);
  write(2);
  write_file(path_of(2), "damaged");
  const TemporaryFolder second;
  cache::DiskStore(second.path()).write(numbered_key(2), "from the second");
  const auto written = fs::last_write_time(path_of(1));

  const TemporaryFolder own;
  const cache::DiskStore seeded(own.path(), 8192, {folder.path(), second.path()});
  CHECK(seeded.contains(numbered_key(1)));
  CHECK(seeded.read(numbered_key(1)) == numbered_payload(1));
  CHECK(seeded.read(numbered_key(2)) == "from the second");
  CHECK(own.files().empty());
  for (int number = 3; number < 9; ++number) {
    seeded.write(numbered_key(number), "small");
  }
  CHECK(folder.files().size() == 2);
  CHECK(fs::last_write_time(path_of(1)) == written);

  const std::string warning = standard_error_of(
      [&] { CHECK_FALSE(cache::DiskStore("", 0, {own / "misspelt"}).read(numbered_key(1))); });
  CHECK(warning.find("misspelt is not a cache") != std::string::npos);
}

TEST_CASE_FIXTURE(LimitedCache, "an entry that others can write is not run, and is made private") {
  const mode_t usual = umask(0);
  write(1);
  fs::permissions(path_of(1), fs::perms(0666));
  const std::string warning = standard_error_of([&] { CHECK_FALSE(store.read(numbered_key(1))); });
  CHECK(warning.find("another user can write") != std::string::npos);
  write(1);
  umask(usual);
  CHECK(fs::status(path_of(1)).permissions() == fs::perms(0600));
  CHECK(store.read(numbered_key(1)) == numbered_payload(1));

  // Only root can give a file away.
  if (chown(path_of(1).c_str(), geteuid() + 1, getegid()) == 0) {
    CHECK_FALSE(store.read(numbered_key(1)));
    CHECK(cache::DiskStore("", 0, {folder.path()}).read(numbered_key(1)) == numbered_payload(1));
  }
}

}  // namespace
}  // namespace kiln::test
