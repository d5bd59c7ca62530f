#include "kiln/device.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstring>
#include <thread>

#include "base/fault_pending.hpp"
#include "runtime/access.hpp"
#include "runtime/cpu/parallel.hpp"
#include "runtime/registry.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

using runtime::Access;

TEST_CASE("a device that was asked for is given or refused, never swapped") {
  CHECK(devices().back() == Device("cpu"));
  for (const char* name : {"", "gpu", "CPU", "cpu:0", "cuda", "cuda:", "cuda:-1", "cuda:00",
                           "cuda:0x", "cuda:99999999999"}) {
    check_fails(ErrorKind::unavailable, "unknown device", [&] { return Device(name); });
  }
  for (const runtime::BackendStatus& backend : runtime::gpu_backends()) {
    const std::string name = std::string(backend.prefix) + ":999";
    const bool none = backend.discovery.count == 0;
    CHECK(backend.discovery.why_none.empty() != none);
    check_fails(ErrorKind::unavailable, none ? backend.discovery.why_none : "the last one is",
                [&] { return Device(name); });
  }
}

TEST_CASE("the best device is KILN_DEVICE, else the first") {
  const ScopedVariable unset("KILN_DEVICE", nullptr);
  CHECK(Device::best() == devices().front());
  const ScopedVariable cpu("KILN_DEVICE", "cpu");
  CHECK(Device::best().name() == "cpu");
  const ScopedVariable wrong("KILN_DEVICE", "abacus");
  check_fails(ErrorKind::unavailable, "KILN_DEVICE: unknown device 'abacus'", Device::best);
}

TEST_CASE("streams wait for the events of any device") {
  for (const Device& device : devices()) {
    const Stream stream(device);
    CHECK(stream.device() == device);
    const Event start = stream.record();
    for (const Device& other : devices()) {
      const Event event = other.default_stream().record();
      stream.wait(event);
      if (other != device) {
        check_fails(ErrorKind::argument, "can't time", [&] { event.seconds_since(start); });
      }
    }
    CHECK(stream.record().seconds_since(start) >= 0);
  }
  check_fails(ErrorKind::argument, "no streams to borrow",
              [] { Stream::borrow(nullptr, Device("cpu")); });
}

TEST_CASE("a fault that another thread's kernel is still reporting is raised whole") {
  const Stream stream{Device("cpu")};
  FaultRecord& record = *Access::of(stream)->fault_record();
  record.code = FaultCode{static_cast<std::uint32_t>(FaultCode::gather_index) | kFaultPending};
  const std::jthread kernel([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    record.value = 7;
    std::atomic_ref(record.code).store(FaultCode::gather_index);
  });
  check_fails(ErrorKind::fault, "gather: index 7", [&] { stream.synchronize(); });
}

TEST_CASE("a fault is raised once, even if its stream has gone") {
  for (const Device& device : devices()) {
    const FaultRecord fault = {.code = FaultCode::gather_index, .value = 7, .limit = 5};
    {
      const Stream stream(device);
      *Access::of(stream)->fault_record() = fault;
      CHECK_NOTHROW(device.default_stream().synchronize());
      check_fails(ErrorKind::fault, "index 7", [&] { stream.synchronize(); });
      CHECK_NOTHROW(stream.synchronize());
      *Access::of(stream)->fault_record() = fault;
    }
    CHECK_NOTHROW(Stream(device).synchronize());
    check_fails(ErrorKind::fault, "index 7", [&] { device.synchronize(); });
    CHECK_NOTHROW(device.synchronize());
  }
}

TEST_CASE("running out of memory leaves the device usable") {
  for (const Device& device : devices()) {
    check_fails(ErrorKind::out_of_memory, device.name(),
                [&] { Tensor::empty({std::int64_t{1} << 60}, f32, device); });
    const Tensor tensor = Tensor::empty({3}, f32, device);
    CHECK(reinterpret_cast<std::uintptr_t>(tensor.data()) % 256 == 0);
  }
}

TEST_CASE("the CPU reuses a large block that was released, but not one that is held") {
  const Device cpu("cpu");
  const Tensor held = Tensor::empty({12'345'678}, f32, cpu);
  auto* released = static_cast<float*>(Tensor::empty(held.shape(), f32, cpu).data());
  CHECK(released != held.data());
  CHECK(Tensor::empty({12'345'000}, f32, cpu).data() == released);
}

TEST_CASE("threads take turns with a stream's workspace") {
  runtime::Stream& stream = *Access::of(Device("cpu")).default_stream();
  std::atomic<int> disturbed = 0;
  const auto work = [&](char mark) {
    for (std::size_t bytes = 1; bytes < 2000; ++bytes) {
      auto* memory = static_cast<char*>(stream.lock_workspace(bytes));
      std::memset(memory, mark, bytes);
      std::this_thread::yield();
      disturbed += memory[0] != mark || memory[bytes - 1] != mark ? 1 : 0;
      stream.unlock_workspace();
    }
  };
  std::jthread other(work, 'a');
  work('b');
  other.join();
  CHECK(disturbed == 0);
}

/// Adds 1 to each of its blocks' counters.
void count_blocks(const std::byte* arguments, std::int32_t first, std::int32_t end) {
  int* counters = nullptr;
  std::memcpy(static_cast<void*>(&counters), arguments, sizeof counters);
  for (std::int32_t block = first; block < end; ++block) {
    ++counters[block];
  }
}

bool runs_each_block_once(std::int32_t blocks) {
  std::vector<int> counters(blocks + 1);
  const std::array arguments = {counters.data()};
  runtime::run_blocks(count_blocks, std::as_bytes(std::span(arguments)).data(), blocks);
  return std::ranges::count(counters, 1) == blocks && counters.back() == 0;
}

TEST_CASE("a CPU launch runs each block once, in a forked child too") {
  for (const std::int32_t blocks : {0, 1, 2, 3, 17, 100'003}) {
    CHECK(runs_each_block_once(blocks));
  }
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(runs_each_block_once(1000) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

#if defined(__x86_64__)
TEST_CASE("a CPU kernel rounds to nearest whatever the caller's mode, which is kept") {
  static volatile float value = 1;
  const auto add_tiny = [](const std::byte*, std::int32_t, std::int32_t) {
    value = value + 1e-30F;
  };
  std::fesetround(FE_UPWARD);
  runtime::run_blocks(add_tiny, nullptr, 1);
  const float in_kernel = value;
  add_tiny(nullptr, 0, 1);
  std::fesetround(FE_TONEAREST);
  CHECK(in_kernel == 1);
  CHECK(static_cast<float>(value) > 1);
}
#endif

}  // namespace
}  // namespace kiln::test
