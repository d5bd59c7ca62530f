// The hip:0 device, below the compiler. It runs over the HSA double, and on a real card.
#include <dlfcn.h>
#include <doctest/doctest.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include "runtime/hsa/backend.hpp"
#include "runtime/hsa/rocm.hpp"
#include "runtime/registry.hpp"
#include "runtime/replayer.hpp"
#include "tests/amd/hip_kernels.hpp"
#include "tests/support/allocations/count.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

using runtime::LaunchShape;
using StreamPointer = std::shared_ptr<runtime::Stream>;
using Words = std::vector<std::uint32_t>;

constexpr std::uint32_t kThreads = 64;
/// Enough for the host to run well ahead of the device.
constexpr std::uint32_t kManyBlocks = 512;

bool is_inside_hsa() {
  std::array<void*, 32> frames = {};
  const int depth = backtrace(frames.data(), frames.size());
  return std::any_of(frames.begin(), frames.begin() + depth, [](void* frame) {
    Dl_info info = {};
    return dladdr(frame, &info) != 0 &&
           std::string_view(info.dli_fname).find("libhsa-runtime64") != std::string_view::npos;
  });
}

runtime::Device& gpu() {
  constexpr int kSkipStatus = 77;
  static const runtime::Discovery found = runtime::discover_hip();
  if (found.count == 0) {
    skip("this needs an AMD GPU: " + found.why_none);
    std::exit(kSkipStatus);
  }
  return runtime::device_named("hip:0");
}

std::shared_ptr<runtime::Kernel> load(const std::string& entry, runtime::Device& device = gpu()) {
  return device.load(hip_kernels(device.target()), entry);
}

/// Words on a device that all go through the same launches of `append`, and what they should hold.
class Counters {
 public:
  Counters(const StreamPointer& stream, std::uint32_t blocks)
      : blocks_(blocks), buffer_(stream->device().allocate(bytes(), stream)) {
    stream->copy_to_device(address(), Words(std::size_t{blocks} * kThreads, expected_).data(),
                           bytes());
  }

  void* address() const { return buffer_->address(); }
  std::size_t bytes() const { return std::size_t{blocks_} * kThreads * sizeof(std::uint32_t); }

  void append(runtime::Stream& stream, const runtime::Kernel& kernel, std::uint32_t launches) {
    for (std::uint32_t digit = 0; digit < launches; ++digit) {
      stream.launch(kernel, {.blocks = {blocks_, 1, 1}, .threads = {kThreads, 1, 1}},
                    PointerAndNumber{address(), digit}.bytes());
      expected_ = expected_ * 3 + digit;
    }
  }

  void append_together(runtime::Stream& stream, const runtime::Kernel& kernel,
                       std::uint32_t launches) {
    runtime::Recording recording;
    for (std::uint32_t digit = 0; digit < launches; ++digit) {
      recording.add(kernel, {.blocks = {blocks_, 1, 1}, .threads = {kThreads, 1, 1}},
                    PointerAndNumber{address(), digit}.bytes());
      expected_ = expected_ * 3 + digit;
    }
    stream.launch_together(recording.launches());
  }

  bool are_right(runtime::Stream& stream) const {
    Words found(std::size_t{blocks_} * kThreads);
    stream.copy_to_host(found.data(), address(), bytes());
    return found == Words(found.size(), expected_);
  }

 private:
  std::uint32_t blocks_;
  std::uint32_t expected_ = 7;
  std::shared_ptr<runtime::Buffer> buffer_;
};

TEST_CASE("launches keep their order as the packet and argument rings wrap") {
  const StreamPointer stream = gpu().create_stream();
  Counters counters(stream, 8);
  counters.append(*stream, *load("append"), 10'000);
  CHECK(counters.are_right(*stream));
}

TEST_CASE("a run of launches rings one doorbell, and may be longer than the queue") {
  const StreamPointer stream = gpu().create_stream();
  const auto kernel = load("append");
  Counters counters(stream, 1);
  const Library hsa = runtime::open_rocm_library(
      "the HSA runtime", std::array<std::string, 1>{"libhsa-runtime64.so.1"});
  const auto doorbells = hsa.find<std::uint64_t()>("hsa_double_doorbells");
  const std::uint64_t before = doorbells != nullptr ? doorbells() : 0;
  counters.append_together(*stream, *kernel, 20);
  CHECK((doorbells == nullptr || doorbells() == before + 1));
  counters.append_together(*stream, *kernel, 3000);
  CHECK(counters.are_right(*stream));
}

TEST_CASE("a launch allocates nothing") {
  const StreamPointer stream = gpu().create_stream();
  const auto kernel = load("append");
  Counters counters(stream, 1);
  CHECK(allocations_of([&] { counters.append(*stream, *kernel, 300); }, is_inside_hsa) == 0);
  CHECK(counters.are_right(*stream));
}

TEST_CASE("hidden arguments tell a kernel its launch's shape") {
  const StreamPointer& stream = gpu().default_stream();
  const auto kernel = load("describe");
  const auto buffer = gpu().allocate(24, stream);
  for (const LaunchShape shape :
       {LaunchShape{{5, 1, 1}, {70, 1, 1}}, LaunchShape{{1, 3, 1}, {8, 1, 1}},
        LaunchShape{{2, 3, 4}, {5, 6, 7}, 1, 4096}}) {
    stream->launch(*kernel, shape, PointerAndNumber{buffer->address(), 9}.bytes());
    std::array<std::array<std::uint32_t, 3>, 2> seen = {};
    stream->copy_to_host(&seen, buffer->address(), sizeof seen);
    CHECK(seen[0] == shape.blocks);
    CHECK(seen[1] == shape.threads);
  }
}

TEST_CASE("a launch that the hardware can't run is refused") {
  const StreamPointer& stream = gpu().default_stream();
  const auto kernel = load("describe");
  const PointerAndNumber arguments = {};
  const auto check_refused = [&](const LaunchShape& shape, const std::string& words) {
    check_fails(ErrorKind::argument, words,
                [&] { stream->launch(*kernel, shape, arguments.bytes()); });
  };
  check_refused({{1U << 24, 1, 1}, {256, 1, 1}}, "fewer than 2^32 work-items");
  check_refused({{1U << 16, 1U << 16, 1}, {1, 1, 1}}, "fewer than 2^32 work-items");
  check_refused({{1U << 31, 1U << 31, 4}, {64, 1, 1}}, "fewer than 2^32 work-items");
  check_refused({{0, 1, 1}, {64, 1, 1}}, "at least one");
  check_refused({.threads = {16, 17, 1}}, "1 to 256 threads a block, not 272");
  check_refused({.cluster = 2}, "no clusters");
  check_refused({.dynamic_shared_bytes = 64 * 1024}, "bytes of shared memory");
  check_fails(ErrorKind::argument, "takes 12 bytes of arguments, not 8",
              [&] { stream->launch(*kernel, {}, arguments.bytes().first(8)); });
  stream->synchronize();
}

TEST_CASE("a kernel that can't run here is refused when it is loaded") {
  const Target other = parse_target(gpu().target().name == "gfx1030" ? "gfx1032" : "gfx1030");
  check_fails(ErrorKind::device, "was compiled for " + other.name,
              [&] { gpu().load(hip_kernels(other), "append"); });
  check_fails(ErrorKind::device, "no kernel 'absent'", [] { load("absent"); });
  check_fails(ErrorKind::device, "not a valid AMD code object",
              [] { gpu().load({.code = "text"}, "append"); });
  const runtime::Binary printing =
      hip_binary(gpu().target(), R"(extern "C" __global__ void greet(int n) { printf("%d", n); })");
  check_fails(ErrorKind::device, "printf", [&] { gpu().load(printing, "greet"); });
}

TEST_CASE("copies of any size arrive whole, and leave the host's memory free") {
  const StreamPointer stream = gpu().create_stream();
  std::mt19937 random(1);
  for (const std::size_t bytes : {0, 1, 4097, 4 << 20, (13 << 20) + 5}) {
    std::vector<std::uint8_t> sent(bytes);
    std::ranges::generate(sent, [&] { return random(); });
    const std::vector<std::uint8_t> expected = sent;
    auto first = gpu().allocate(bytes + 1, stream);
    const auto second = gpu().allocate(bytes, stream);
    CHECK(reinterpret_cast<std::uintptr_t>(second->address()) % 256 == 0);
    std::byte* misaligned = static_cast<std::byte*>(first->address()) + 1;
    stream->copy_to_device(misaligned, sent.data(), bytes);
    std::ranges::fill(sent, 0);
    stream->copy_on_device(second->address(), misaligned, bytes);
    first.reset();
    stream->copy_to_host(sent.data(), second->address(), bytes);
    CHECK(sent == expected);
  }
}

TEST_CASE("events order two streams, even when they are dropped at once") {
  const std::array streams = {gpu().create_stream(), gpu().create_stream()};
  const auto kernel = load("append");
  Counters counters(streams[0], 64);
  for (int turn = 0; turn < 100; ++turn) {
    counters.append(*streams[turn % 2], *kernel, 2);
    streams[1 - turn % 2]->wait(*streams[turn % 2]->record());
  }
  CHECK(counters.are_right(*streams[0]));
}

TEST_CASE("events carry the device's time") {
  StreamPointer stream = gpu().create_stream();
  Counters counters(stream, kManyBlocks);
  const auto start = stream->record();
  counters.append(*stream, *load("append"), 5);
  const auto end = stream->record();
  stream.reset();
  end->synchronize();
  CHECK(end->seconds_since(*start) > 0);
  CHECK(start->seconds_since(*end) == -end->seconds_since(*start));
}

TEST_CASE("a kernel released with work in flight stays loaded until that is done") {
  const StreamPointer stream = gpu().create_stream();
  Counters counters(stream, kManyBlocks);
  for (int round = 0; round < 3; ++round) {
    counters.append(*stream, *load("append"), 100);
  }
  CHECK(counters.are_right(*stream));
}

TEST_CASE("a buffer released with work in flight goes only to that work's stream") {
  gpu().synchronize();
  const StreamPointer busy = gpu().create_stream();
  const StreamPointer other = gpu().create_stream();
  const auto kernel = load("append");
  const auto release_in_flight = [&] {
    Counters released(busy, 3 * kManyBlocks);
    released.append(*busy, *kernel, 40);
    return released.address();
  };
  void* address = release_in_flight();
  CHECK(release_in_flight() == address);
  Counters counters(other, 3 * kManyBlocks);
  counters.append(*other, *kernel, 3);
  gpu().synchronize();
  CHECK(counters.are_right(*other));
}

TEST_CASE("idle memory is given up when the device is full") {
  const StreamPointer& stream = gpu().default_stream();
  const auto kernel = load("append");
  const std::size_t total = gpu().memory_bytes();
  check_fails(ErrorKind::out_of_memory, "no room", [&] { gpu().allocate(SIZE_MAX, stream); });
  check_fails(ErrorKind::out_of_memory, "no room",
              [&] { gpu().allocate_as(MemoryKind::pinned, std::size_t{1} << 50); });
  for (const double share : {0.7, 0.4}) {
    const auto buffer = gpu().allocate(static_cast<std::size_t>(share * total), stream);
    for (int launch = 0; launch < 20; ++launch) {
      stream->launch(*kernel, {{kManyBlocks, 1, 1}, {kThreads, 1, 1}},
                     PointerAndNumber{buffer->address(), 0}.bytes());
    }
  }
  gpu().synchronize();
}

TEST_CASE("the workspace is reused, and grows") {
  const StreamPointer stream = gpu().create_stream();
  const auto workspace = [&](std::size_t bytes) {
    void* address = stream->lock_workspace(bytes);
    stream->unlock_workspace();
    return address;
  };
  void* small = workspace(1000);
  CHECK(workspace(10) == small);
  check_fails(ErrorKind::out_of_memory, "no room", [&] { workspace(SIZE_MAX); });
  const Words words(1 << 18, 5);
  stream->copy_to_device(workspace(1 << 20), words.data(), 1 << 20);
  Words found(words.size());
  stream->copy_to_host(found.data(), workspace(1 << 20), 1 << 20);
  CHECK(found == words);
}

TEST_CASE("a kernel's fault is raised once, at the next synchronisation") {
  const StreamPointer stream = gpu().create_stream();
  const struct {
    FaultRecord* record;
    std::int64_t value;
    std::int64_t limit;
  } arguments = {stream->fault_record(), 12, 10};
  stream->launch(*load("report"), {}, std::as_bytes(std::span(&arguments, 1)));
  check_fails(ErrorKind::fault, "index 12 is out of range", [] { gpu().synchronize(); });
  CHECK_NOTHROW(stream->synchronize());
}

TEST_CASE("threads share a stream, and make their own") {
  const StreamPointer shared = gpu().create_stream();
  const auto kernel = load("append");
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int number = 0; number < 4; ++number) {
    threads.emplace_back([&] {
      for (int round = 0; round < 20; ++round) {
        const StreamPointer stream = round % 2 == 0 ? shared : shared->device().create_stream();
        Counters counters(stream, 4);
        counters.append(*stream, *kernel, 50);
        CHECK(counters.are_right(*stream));
      }
    });
  }
}

TEST_CASE("each GPU has its own target, kernels and events") {
  if (runtime::discover_hip().count < 2) {
    skip("this needs a second GPU");
    return;
  }
  runtime::Device& second = runtime::device_named("hip:1");
  const StreamPointer& stream = second.default_stream();
  Counters counters(stream, 2);
  counters.append(*stream, *load("append", second), 3);
  CHECK(counters.are_right(*stream));
  check_fails(ErrorKind::argument, "is loaded on hip:0, not on hip:1",
              [&] { counters.append(*stream, *load("append"), 1); });
  check_fails(ErrorKind::argument, "only for that device's events",
              [&] { stream->wait(*gpu().default_stream()->record()); });
}

}  // namespace
}  // namespace kiln::test
