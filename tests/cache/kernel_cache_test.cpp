#include "jit/kernel_cache.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <set>
#include <thread>

#include "runtime/registry.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using codegen::KernelSource;

std::string machine() {
  utsname system = {};
  uname(&system);
  return system.machine;
}

/// A CPU kernel that stores a number of its own, so that no two of them share a binary.
struct Probe {
  Probe() : number(++count) {
    source = {"probe", fmt::format("target triple = \"{}-unknown-linux-gnu\"\n"
                                   "define void @probe(ptr %arguments, i32 %first, i32 %end) {{\n"
                                   "  %out = load ptr, ptr %arguments\n"
                                   "  store i32 {}, ptr %out\n"
                                   "  ret void\n"
                                   "}}\n",
                                   machine(), number)};
  }

  bool is_run_by(const runtime::Kernel& kernel) const {
    int stored = -1;
    const std::array arguments = {&stored};
    cpu().default_stream()->launch(kernel, {}, std::as_bytes(std::span(arguments)));
    return stored == number;
  }

  /// Gets the binary as a new process would, past the cache in memory, and runs it.
  bool works_from_disk() const {
    const auto binaries = detail::build_binaries(cpu().target(), {&source, 1}, false);
    return is_run_by(*cpu().load(*binaries.at(0), source.entry));
  }

  bool works() const { return is_run_by(*detail::load_kernels(cpu(), {&source, 1}, false).at(0)); }

  static runtime::Device& cpu() { return runtime::device_named("cpu"); }

  static inline int count = 0;
  int number;
  KernelSource source;
};

struct EmptyCache {
  std::int64_t compiled() const { return statistics().compiled - before.compiled; }
  std::int64_t hits() const { return statistics().cache_hits - before.cache_hits; }

  static void check_works_with_one_warning(const std::string& words) {
    const std::string text = standard_error_of([] {
      CHECK(Probe().works());
      CHECK(Probe().works());
    });
    INFO(text);
    CHECK(std::ranges::count(text, '\n') == 1);
    CHECK(text.find(words) != std::string::npos);
  }

  TemporaryFolder folder;
  ScopedVariable variable{"KILN_CACHE_DIR", folder / "cache"};
  Statistics before = statistics();
  Probe probe;
};

TEST_CASE_FIXTURE(EmptyCache, "a damaged entry costs one recompile") {
  REQUIRE(probe.works_from_disk());
  const std::string path = folder.files().at(0);
  const std::string entry = contents_of(path);
  std::string flipped = entry;
  flipped[entry.size() / 2] ^= 4;
  for (const std::string& damaged : {std::string(), entry.substr(0, entry.size() / 2), flipped}) {
    write_file(path, damaged);
    before = statistics();
    CHECK(probe.works_from_disk());
    CHECK(probe.works_from_disk());
    CHECK(compiled() == 1);
    CHECK(hits() == 1);
  }
}

TEST_CASE_FIXTURE(EmptyCache, "with no HOME, kernels run and there is one warning") {
  const ScopedVariable own("KILN_CACHE_DIR", nullptr);
  const ScopedVariable shared("XDG_CACHE_HOME", nullptr);
  const ScopedVariable home("HOME", nullptr);
  check_works_with_one_warning("HOME");
}

TEST_CASE_FIXTURE(EmptyCache, "under a regular file, kernels run and there is one warning") {
  write_file(folder / "cache", "precious");
  check_works_with_one_warning("Not a directory");
  CHECK(contents_of(folder / "cache") == "precious");
}

TEST_CASE_FIXTURE(EmptyCache, "with no room, kernels run, there is one warning and no litter") {
  // A limit on the size of files stops a write part of the way through, as a full disk does.
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight = {400, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  check_works_with_one_warning("File too large");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  CHECK(folder.files().empty());
}

TEST_CASE_FIXTURE(EmptyCache, "a moved cache hits, from another working folder too") {
  REQUIRE(probe.works_from_disk());
  fs::rename(folder / "cache", folder / "moved");
  const ScopedVariable moved("KILN_CACHE_DIR", "moved");
  const fs::path working_folder = fs::current_path();
  fs::current_path(folder.path());
  CHECK(probe.works());
  fs::current_path(working_folder);
  CHECK(compiled() == 1);
  CHECK(hits() == 1);
}

TEST_CASE("the key changes with the source, entry, target, options and compiler") {
  struct Described final : detail::Compiler {
    const std::string& identity() override { return version; }
    std::vector<std::string> options(const detail::CompileJob&) override { return flags; }
    runtime::Binary compile(const detail::CompileJob&) override { return {}; }
    std::string assembly(const detail::CompileJob&) override { return {}; }

    std::string version = "1";
    std::vector<std::string> flags = {"-a", "-b"};
  } compiler;
  Target target = parse_target("sm_80");
  KernelSource source = {"entry", "text"};
  bool fast_math = false;
  std::set<cache::Key> keys;
  const auto key_is_new_after = [&](const auto& /*change*/) {
    const detail::CompileJob job = {target, source.text, source.entry, fast_math};
    return keys.insert(detail::binary_key(compiler, job)).second;
  };
  CHECK(key_is_new_after("nothing"));
  CHECK_FALSE(key_is_new_after("nothing"));
  CHECK(key_is_new_after(source.text += " "));
  CHECK(key_is_new_after(source.entry += "2"));
  CHECK(key_is_new_after(fast_math = true));
  CHECK(key_is_new_after(target = emulated_target("sm_80")));
  CHECK(key_is_new_after(target = parse_target("sm_86")));
  CHECK(key_is_new_after(compiler.flags = {"-a-b"}));
  CHECK(key_is_new_after(compiler.version = "2"));
}

TEST_CASE_FIXTURE(EmptyCache, "many threads that want the same kernels compile each once") {
  const std::array<Probe, 5> probes;
  std::vector<KernelSource> sources(probes.size());
  std::ranges::transform(probes, sources.begin(), &Probe::source);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const auto kernels = detail::load_kernels(Probe::cpu(), sources, false);
      for (std::size_t number = 0; number < probes.size(); ++number) {
        CHECK(probes[number].is_run_by(*kernels.at(number)));
      }
    });
  }
  threads.clear();
  CHECK(compiled() == 5);
  CHECK(hits() == 35);
  CHECK(statistics().compiler_seconds > before.compiler_seconds);
}

TEST_CASE_FIXTURE(EmptyCache, "a compile error reaches the caller, and spoils nothing") {
  const std::array sources = {probe.source, KernelSource{"probe", "not a program"}};
  CHECK_THROWS_AS(detail::load_kernels(Probe::cpu(), sources, false), Error);
  CHECK(probe.works());
  CHECK(folder.files().size() == 1);
}

TEST_CASE_FIXTURE(EmptyCache, "KILN_NO_COMPILE allows hits and names a miss") {
  REQUIRE(probe.works_from_disk());
  const ScopedVariable forbidden("KILN_NO_COMPILE", "1");
  CHECK(probe.works());
  check_fails(ErrorKind::compile, "lacks kernel probe for cpu", [] { Probe().works(); });
}

TEST_CASE_FIXTURE(EmptyCache, "a kernel that is held, or found in memory, keeps its entry") {
  const ScopedVariable size("KILN_CACHE_SIZE", "32K");
  const auto held = detail::load_kernels(Probe::cpu(), {&probe.source, 1}, false);
  const Probe revisited;
  const Probe forgotten;
  CHECK(forgotten.works());
  for (int others = 0; others < 20; ++others) {
    CHECK(revisited.works());
    CHECK(Probe().works());
  }
  before = statistics();
  CHECK(probe.works_from_disk());
  CHECK(revisited.works_from_disk());
  CHECK(compiled() == 0);
  CHECK(forgotten.works_from_disk());
  CHECK(compiled() == 1);
}

TEST_CASE_FIXTURE(EmptyCache, "KILN_DUMP_DIR gets a cached binary and its source") {
  const auto binary =
      detail::build_binaries(Probe::cpu().target(), {&probe.source, 1}, false).at(0);
  const ScopedVariable dump("KILN_DUMP_DIR", folder / "dump");
  CHECK(probe.works());
  const std::string stem =
      folder / "dump/" + cache::Key::of(std::array<std::string_view, 1>{binary->code}).hex();
  CHECK(contents_of(stem + ".src") == probe.source.text);
  CHECK(contents_of(stem + ".bin") == binary->code);
}

}  // namespace
}  // namespace kiln::test
