// Plans of many kernels as graphs. The plans are written by hand, so the double can run them.
#include <numeric>
#include <random>
#include <thread>

#include "jit/executable.hpp"
#include "kiln/memory.hpp"
#include "tests/cuda/caller.hpp"

namespace kiln::cuda {
namespace {

using Words = std::vector<int>;
using Source = plan::Parameter::Source;

constexpr int kSteps = 8;
constexpr int kLongest = 64;

Formula constant(std::int64_t value) {
  return {{{Formula::Op::constant, value}}};
}

/// `f(x: i32[N], by: i32) = x + 7 + by`, through temporaries. Only the last kernel sees `by`.
plan::Plan chain_plan(bool starts_early) {
  const Formula size = {{{Formula::Op::symbol, 0}}};
  plan::Plan chain = {
      .symbols = {{"N", 0, 0}},
      .arguments = {{"x", i32, {size}}, {.name = "by", .dtype = i32, .by_value = true}},
      .results = {{i32, {size}}},
      .workspace_bytes = constant(std::int64_t{kSteps} * 256)};
  for (std::int64_t step = 0; step < kSteps; ++step) {
    const bool last = step == kSteps - 1;
    plan::Launch& launch = chain.launches.emplace_back();
    launch.blocks = constant(1);
    launch.threads = size;
    launch.dynamic_shared_bytes = step == 2 ? 60 << 10 : 0;
    launch.starts_early = starts_early;
    launch.parameters = {
        {last ? Source::result : Source::temporary, 0, constant(step * 256), 0},
        {step == 0 ? Source::argument : Source::temporary, 0, constant(step * 256 - 256), 8},
        {Source::formula, 0, constant(0), 16},
        {last ? Source::argument : Source::formula, 1, constant(1), 24, 4}};
    launch.argument_bytes = 28;
  }
  return chain;
}

Tensor tensor_of_words(const Words& words, const Device& device) {
  return Tensor::from_bytes(std::as_bytes(std::span(words)), {std::ssize(words)}, i32, device);
}

/// One call's tensors, and what its result should be.
struct ChainCall {
  ChainCall(const Device& device, int size, int first)
      : input(counting(size, first)),
        x(tensor_of_words(input, device)),
        y(tensor_of_words(Words(size, -1), device)) {}

  static Words counting(int size, int first) {
    Words words(size);
    std::iota(words.begin(), words.end(), first);
    return words;
  }

  void run(const detail::Executable& chain, const StreamPointer& stream, int by) {
    const std::array<Argument, 2> arguments = {x, by};
    detail::Binding binding;
    REQUIRE(chain.bind({arguments}, binding));
    chain.launch(*stream, {&y, 1}, binding);
    expected = counting(static_cast<int>(input.size()), input[0] + kSteps - 1 + by);
  }

  bool is_right(const StreamPointer& stream) const {
    Words found(input.size());
    stream->copy_to_host(found.data(), y.data(), found.size() * sizeof(int));
    return found == expected;
  }

  Words input;
  Tensor x;
  Tensor y;
  Words expected;
};

std::unique_ptr<detail::Executable> load_chain(const Caller& gpu, bool starts_early = true) {
  // Each kernel lets the next start, and waits for the one before.
  const bool can_wait = gpu.device.target().name >= "sm_90";
  std::string source = kSlowAdd;
  if (can_wait) {
    source.insert(source.find('{') + 1, R"(
      asm volatile("griddepcontrol.launch_dependents;");
      asm volatile("griddepcontrol.wait;" ::: "memory");)");
  }
  const auto kernel = gpu.device.load(test::compile(source, gpu.device.target().name), "slow_add");
  return std::make_unique<detail::Executable>(chain_plan(starts_early && can_wait),
                                              detail::Kernels{kernel}, gpu.device);
}

/// Checks what `action` adds to one of the double's counts. Over the real driver it only acts.
template <class Action>
void check_adds(std::initializer_list<std::pair<long DoubleCounts::*, long>> expected,
                const Action& action) {
  const std::optional<DoubleCounts> before = double_counts();
  action();
  for (const auto& [count, added] : expected) {
    if (before) {
      CHECK((*double_counts()).*count - (*before).*count == added);
    }
  }
}

constexpr auto kKernels = &DoubleCounts::kernel_launches;
constexpr auto kReplays = &DoubleCounts::graph_launches;
constexpr auto kBuilt = &DoubleCounts::graphs_built;
constexpr auto kUpdates = &DoubleCounts::node_updates;

TEST_CASE("a repeated call is one graph launch, and keeps its early starts") {
  with_gpu([](const Caller& gpu) {
    for (const bool early : {true, false}) {
      const auto chain = load_chain(gpu, early);
      const StreamPointer stream = early ? gpu.device.create_stream() : gpu.device.default_stream();
      ChainCall call(Access::wrap(gpu.device), kLongest, 100);
      const auto run = [&] { call.run(*chain, stream, 5); };
      check_adds({{kKernels, kSteps}, {kBuilt, 0}}, run);
      check_adds({{kKernels, 0}, {kBuilt, 1}, {&DoubleCounts::early_edges, early ? kSteps - 1 : 0}},
                 run);
      stream->copy_on_device(call.y.data(), call.x.data(), kLongest * sizeof(int));
      check_adds({{kKernels, 0}, {kBuilt, 0}, {kUpdates, 0}, {kReplays, 1}}, run);
      CHECK(call.is_right(stream));
    }
  });
}

TEST_CASE("a changed number or pointer patches a graph in flight, and new sizes don't build one") {
  with_gpu([](const Caller& gpu) {
    const auto chain = load_chain(gpu);
    const StreamPointer stream = gpu.device.create_stream();
    std::vector<ChainCall> calls;
    for (int i = 0; i < 20; ++i) {
      calls.emplace_back(Access::wrap(gpu.device), i < 10 ? kLongest : i, 1000 * i);
    }
    check_adds({{kBuilt, 1}, {kReplays, 9}, {kUpdates, 8 * 2}}, [&] {
      for (int i = 0; i < 10; ++i) {
        calls[i].run(*chain, stream, i);
      }
    });
    check_adds({{kReplays, 1}, {kUpdates, 1}}, [&] { calls[9].run(*chain, stream, -7); });
    check_adds({{kBuilt, 0}, {kUpdates, 0}, {kKernels, 10 * kSteps}}, [&] {
      for (int i = 10; i < 20; ++i) {
        calls[i].run(*chain, stream, i);
      }
    });
    for (const ChainCall& call : calls) {
      CHECK(call.is_right(stream));
    }
    // Calls that take turns, as a model's layers do, settle into a graph each.
    const auto cycle = [&] {
      for (int i = 10; i < 20; ++i) {
        calls[i].run(*chain, stream, i);
      }
    };
    cycle();
    check_adds({{kBuilt, 0}, {kUpdates, 0}, {kKernels, 0}, {kReplays, 10}}, cycle);
  });
}

TEST_CASE("threads replay one plan on shared and own streams, and the graphs go with it") {
  with_gpu([](const Caller& gpu) {
    gpu.device.synchronize();
    const auto exercise = [&](const detail::Executable& chain, const StreamPointer& stream,
                              unsigned seed) {
      std::mt19937 random(seed);
      std::vector<ChainCall> calls;
      for (int i = 0; i < 6; ++i) {
        calls.emplace_back(Access::wrap(gpu.device), i < 4 ? kLongest : 1 + i, 100 * i);
      }
      int wrong = 0;
      for (int turn = 0; turn < 400; ++turn) {
        ChainCall& call = calls[random() % calls.size()];
        call.run(chain, stream, static_cast<int>(random() % (turn < 200 ? 3 : 20)));
        wrong += random() % 4 == 0 && !call.is_right(stream) ? 1 : 0;
        // The temporaries move, under the graphs that know them.
        if (turn == 150) {
          release_cached_memory(Access::wrap(gpu.device));
        }
      }
      CHECK(wrong == 0);
    };
    check_adds({{&DoubleCounts::graphs_alive, 0}, {&DoubleCounts::modules_loaded, 0}}, [&] {
      {
        const auto chain = load_chain(gpu);
        const StreamPointer common = gpu.device.create_stream();
        std::vector<std::jthread> threads;
        for (unsigned i = 0; i < 6; ++i) {
          threads.emplace_back(exercise, std::cref(*chain),
                               i < 3 ? common : gpu.device.create_stream(), i);
        }
      }
      gpu.device.synchronize();
    });
  });
}

TEST_CASE("a plan that has a graph joins the caller's capture, and spoils no other") {
  with_gpu([](const Caller& gpu) {
    const ContextScope scope(gpu.primary);
    const auto chain = load_chain(gpu);
    StreamHandle handle = gpu.create_stream();
    const StreamPointer stream = gpu.device.borrow_stream(handle);
    const StreamPointer other = gpu.device.create_stream();
    ChainCall captured(Access::wrap(gpu.device), kLongest, 1);
    ChainCall beside(Access::wrap(gpu.device), kLongest, 2);
    for (const int by : {1, 1, 1}) {
      captured.run(*chain, stream, by);
    }
    stream->synchronize();

    succeeds(gpu.api.cuStreamBeginCapture_v2(handle, CaptureMode::global));
    captured.run(*chain, stream, 9);
    for (const int by : {1, 1, 2, 3}) {
      beside.run(*chain, other, by);
    }
    GraphHandle graph = nullptr;
    succeeds(gpu.api.cuStreamEndCapture(handle, &graph));
    std::size_t nodes = 0;
    succeeds(gpu.api.cuGraphGetNodes(graph, nullptr, &nodes));
    CHECK(nodes == kSteps);
    CHECK(beside.is_right(other));
    CHECK_FALSE(captured.is_right(stream));
    GraphExecHandle replay = nullptr;
    succeeds(gpu.driver.cuGraphInstantiateWithFlags(&replay, graph, 0));
    succeeds(gpu.driver.cuGraphLaunch(replay, handle));
    CHECK(captured.is_right(stream));
    succeeds(gpu.driver.cuGraphExecDestroy(replay));
    succeeds(gpu.driver.cuGraphDestroy(graph));
  });
}

TEST_CASE("a driver that refuses a graph costs one warning, and no result") {
  with_gpu([](const Caller& gpu) {
    const StreamPointer stream = gpu.device.create_stream();
    ChainCall call(Access::wrap(gpu.device), kLongest, 1);
    const std::string warnings = test::standard_error_of([&] {
      // First the building fails, then the patching.
      for (const int good_calls : {0, 2}) {
        const auto chain = load_chain(gpu);
        for (int by = 0; by < 6; ++by) {
          const test::ScopedVariable failing("CUDA_DOUBLE_FAIL", by >= good_calls ? "graph" : "");
          call.run(*chain, stream, by);
          CHECK(call.is_right(stream));
        }
      }
    });
    CHECK(std::ranges::count(warnings, '\n') == (double_counts() ? 1 : 0));
  });
}

}  // namespace
}  // namespace kiln::cuda
