// Containers on the device, from kernels and from the host, against the standard library's.
#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <set>

#include "kiln/containers.hpp"
#include "runtime/access.hpp"
#include "tests/conformance/custom_kernels.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

struct Edge {
  std::int16_t from;
  std::int16_t to;
  std::int16_t weight;

  friend auto operator<=>(const Edge&, const Edge&) = default;
};

enum class ContainerStep : std::uint8_t { fill, churn, count, erase, look_up };

constexpr std::string_view kContainerSource = R"(
#include <kiln/containers.cuh>
using namespace kiln;

struct Edge { i16 from, to, weight; };
enum class Step : u8 { fill, churn, count, erase, look_up };

template <class List>
__device__ i32 churn(List list, i32 item) {
  i32 kept = list.push(item) ? 0 : item;
  return kept + (list.pop(item) ? item : 0);
}

__global__ void use(Step step, Span<const i64> keys, Span<i32> out, Vector<Edge> edges,
                    Stack<i32> stack, Queue<i32> queue, HashMap<i64, i32> map, HashSet<i32> set) {
  for (const i64 i : grid_range(keys.size())) {
    const i64 key = keys[i];
    if (step == Step::fill) {
      out[i] = edges.push({(i16)key, 1, 2}) | stack.push(key) << 1 | queue.push(key) << 2 |
               (map.insert(key, key + 1) != full) << 3 | (set.insert(key) == inserted) << 4;
    } else if (step == Step::churn) {
      out[i] = i % 2 == 0 ? churn(stack, key) : churn(queue, key);
    } else if (step == Step::count) {
      atomic_add(map.find_or_insert(key), 1);
    } else if (step == Step::erase) {
      out[i] = map.erase(key);
    } else {
      const i32* value = map.find(key);
      out[i] = (value ? *value : -1) * 2 + set.contains(key) + (i < edges.size() ? edges[i].to : 1);
    }
  }
})";

struct Containers {
  explicit Containers(std::int64_t room) : capacity(room) {}

  std::vector<int> run(ContainerStep step, const std::vector<std::int64_t>& keys) const {
    static const TypedKernel<ContainerStep, Span<const std::int64_t>, Span<int>, Vector<Edge>,
                             Stack<int>, Queue<int>, HashMap<std::int64_t, int>, HashSet<int>>
        use(portable_kernel(kContainerSource));
    const auto out = GuardedTensor::poisoned(i32, {std::ssize(keys)});
    use(keys.size(), step, tensor_with(keys), out.tensor(), edges, stack, queue, map, set);
    return items_in<int>(out.tensor());
  }

  std::int64_t capacity;
  Vector<Edge> edges{capacity, device_under_test()};
  Stack<int> stack{capacity, device_under_test()};
  Queue<int> queue{capacity, device_under_test()};
  HashMap<std::int64_t, int> map{capacity, device_under_test()};
  HashSet<int> set{capacity, device_under_test()};
};

std::vector<std::int64_t> keys_from(std::int64_t first, std::int64_t count) {
  std::vector<std::int64_t> keys(count);
  std::iota(keys.begin(), keys.end(), first);
  return keys;
}

template <class T>
std::multiset<T> bag_in(const Tensor& tensor) {
  const std::vector<T> items = items_in<T>(tensor);
  return {items.begin(), items.end()};
}

std::map<std::int64_t, int> copy_to_host(const HashMap<std::int64_t, int>& map) {
  const Container::Entries entries = map.entries();
  const std::vector<int> values = items_in<int>(entries.values);
  std::map<std::int64_t, int> copy;
  for (const std::int64_t key : items_in<std::int64_t>(entries.keys)) {
    REQUIRE(copy.emplace(key, values[copy.size()]).second);
  }
  return copy;
}

TEST_SUITE("custom") {
  TEST_CASE("a full container tells each thread, and keeps all that it took") {
    const Containers all(300);
    const std::vector<std::int64_t> keys = keys_from(-1, 2000);
    const std::vector<int> taken = all.run(ContainerStep::fill, keys);
    std::array<std::multiset<int>, 5> accepted;
    for (std::size_t place = 0; place < keys.size() * accepted.size(); ++place) {
      if ((taken[place / 5] >> place % 5 & 1) != 0) {
        accepted[place % 5].insert(static_cast<int>(keys[place / 5]));
      }
    }
    std::multiset<Edge> edges;
    for (const int key : accepted[0]) {
      edges.insert({static_cast<std::int16_t>(key), 1, 2});
    }
    std::map<std::int64_t, int> entries;
    for (const int key : accepted[3]) {
      entries[key] = key + 1;
    }
    const std::array<const Container*, 5> each = {&all.edges, &all.stack, &all.queue, &all.map,
                                                  &all.set};
    for (const bool reserved : {false, true}) {
      for (std::size_t kind = 0; kind < each.size(); ++kind) {
        INFO("container ", kind);
        // A table has twice the slots, and two more for the keys 0 and -1.
        const std::int64_t held = kind < 3 ? 300 : 602;
        CHECK(std::ssize(accepted[kind]) == held);
        CHECK(each[kind]->size() == held);
        CHECK(each[kind]->refused() == (reserved ? 0 : 2000 - held));
        each[kind]->reserve(reserved ? 0 : 2000);
        CHECK(each[kind]->capacity() == 2000);
      }
      CHECK(bag_in<Edge>(all.edges.items()) == edges);
      CHECK(bag_in<int>(all.stack.items()) == accepted[1]);
      CHECK(bag_in<int>(all.queue.items()) == accepted[2]);
      CHECK(copy_to_host(all.map) == entries);
      CHECK(bag_in<int>(all.set.items()) == accepted[4]);
    }
    const std::vector<int> found = all.run(ContainerStep::look_up, keys);
    for (std::size_t place = 0; place < keys.size(); ++place) {
      const auto key = static_cast<int>(keys[place]);
      REQUIRE(found[place] ==
              (entries.contains(key) ? key + 1 : -1) * 2 + (accepted[4].contains(key) ? 2 : 1));
    }
  }

  TEST_CASE("threads push and pop at once, and no item is lost or doubled") {
    for (const std::int64_t capacity : {3, 500}) {
      const Containers all(capacity);
      all.stack.push(tensor_with<int>({-7, -8}));
      all.queue.push(tensor_with<int>({-9, -10}));
      std::vector<int> held = all.run(ContainerStep::churn, keys_from(1, 4000));
      CHECK(all.stack.size() <= capacity);
      for (const Tensor& left : {all.stack.pop(capacity), all.queue.pop(capacity)}) {
        std::ranges::copy(items_in<int>(left), std::back_inserter(held));
      }
      CHECK(std::reduce(held.begin(), held.end()) == 4000 * 4001 / 2 - 34);
    }
  }

  TEST_CASE("the host pushes and pops in order, and all or nothing") {
    const Containers all(50);
    std::deque<int> stack;
    std::deque<int> queue;
    Random random(4);
    for (int round = 0; round < 20; ++round) {
      const Tensor items = upload(random.array(i32, {random.between(0, 35)}));
      if (std::ssize(stack) + items.size() > 50) {
        check_fails(ErrorKind::out_of_memory, "Stack<i32> is full", [&] { all.stack.push(items); });
        check_fails(ErrorKind::out_of_memory, "none was added", [&] { all.queue.push(items); });
      } else {
        all.stack.push(items);
        all.queue.push(items);
        std::ranges::copy(items_in<int>(items), std::back_inserter(stack));
        std::ranges::copy(items_in<int>(items), std::back_inserter(queue));
      }
      const std::int64_t wanted = random.between(0, 25);
      const std::int64_t count = std::min(wanted, std::ssize(stack));
      CHECK(items_in<int>(all.stack.pop(wanted)) ==
            std::vector(stack.rbegin(), stack.rbegin() + count));
      CHECK(items_in<int>(all.queue.pop(wanted)) ==
            std::vector(queue.begin(), queue.begin() + count));
      stack.resize(stack.size() - count);
      queue.erase(queue.begin(), queue.begin() + count);
    }
    all.queue.clear();
    all.queue.push(tensor_with<int>({5, 6}));
    all.stack.clear();
    all.stack.push(tensor_with<int>({5, 6}));
    CHECK(all.run(ContainerStep::churn, {1, 2}) == std::vector{1, 5});
    CHECK(items_in<int>(all.queue.items()) == std::vector{6, 2});

    const std::vector<Edge> edges = {{1, 2, 3}, {4, 5, 6}};
    all.edges.push(tensor_with(edges));
    CHECK(items_in<Edge>(all.edges.items()) == edges);
    check_fails(ErrorKind::shape, "in rows of 6 bytes",
                [&] { all.edges.push(upload(filled(u8, {2, 4}, 0))); });
    check_fails(ErrorKind::dtype, "takes items of i32, not of f32",
                [&] { all.stack.push(tensor_with<float>({1})); });
    check_fails(ErrorKind::argument, "can't pop -1", [&] { all.stack.pop(-1); });
    check_fails(ErrorKind::argument, "a capacity of at least 1",
                [] { Stack<int>(0, device_under_test()); });
  }

  TEST_CASE("an earlier kernel's fault costs a container no item") {
    const Stack<int> stack(4, device_under_test());
    const auto leave_fault = [] {
      const Stream stream = device_under_test().default_stream();
      runtime::Access::of(stream)->fault_record()->code = FaultCode::assertion;
    };
    stack.push(tensor_with<int>({1, 2}));
    const Tensor more = tensor_with<int>({3});
    leave_fault();
    check_fails(ErrorKind::fault, "assertion", [&] { stack.pop(2); });
    leave_fault();
    check_fails(ErrorKind::fault, "assertion", [&] { stack.push(more); });
    CHECK(items_in<int>(stack.items()) == std::vector{1, 2});
  }

  TEST_CASE("the host's calls take read-only tensors") {
    const Containers all(4);
    const auto read_only = [](const Tensor& tensor) {
      const auto data = std::make_shared<runtime::TensorData>(runtime::Access::of(tensor));
      data->read_only = true;
      return runtime::Access::wrap(data);
    };
    const Tensor keys = read_only(tensor_with<std::int64_t>({7, 8}));
    const Tensor values = read_only(tensor_with<int>({1, 2}));
    all.queue.push(values);
    all.map.insert(keys, values);
    CHECK(items_in<int>(all.map.find(keys).values) == items_in<int>(all.queue.items()));
    all.map.erase(keys);
    CHECK(all.map.size() == 0);
  }

  TEST_CASE("a map counts, erases and reuses slots as std::map does") {
    const Containers all(700);
    Random random(5);
    std::vector<std::int64_t> pool = {0, -1, 1, INT64_MIN, INT64_MAX, 0xffff'ffff};
    std::map<std::int64_t, int> model;
    for (int round = 0; round < 12; ++round) {
      // New keys keep coming, so that the slots of erased ones have to be used again.
      pool.resize(std::min<std::size_t>(pool.size(), 300));
      while (pool.size() < 600) {
        pool.push_back(random.between(0, 1 << 20) << random.between(0, 40));
      }
      std::vector<std::int64_t> keys(3000);
      std::ranges::generate(keys, [&] { return random.pick(pool); });
      all.run(ContainerStep::count, keys);
      for (const std::int64_t key : keys) {
        ++model[key];
      }
      REQUIRE(copy_to_host(all.map) == model);

      keys.assign(pool.begin() + 300, pool.end());
      keys.insert(keys.end(), {pool[round % 6], pool[round % 6], 1LL << 62});
      std::int64_t erased = 0;
      for (const std::int64_t key : keys) {
        erased += static_cast<std::int64_t>(model.erase(key));
      }
      if (round % 2 == 0) {
        CHECK(std::ranges::count(all.run(ContainerStep::erase, keys), 1) == erased);
      } else {
        all.map.erase(tensor_with(keys));
      }
      const Container::Found found = all.map.find(tensor_with(pool));
      const std::vector<int> values = items_in<int>(found.values);
      const std::vector<std::uint8_t> present = items_in<std::uint8_t>(found.found);
      for (std::size_t place = 0; place < pool.size(); ++place) {
        REQUIRE((present[place] == 1) == model.contains(pool[place]));
        REQUIRE(values[place] == (present[place] == 1 ? model[pool[place]] : 0));
      }
    }
  }

  TEST_CASE("a bulk insert that does not fit says so, and can be completed") {
    const Containers all(20);
    const Tensor keys = tensor_with(keys_from(1, 100));
    const Tensor values = upload(Random(6).array(i32, {100}));
    check_fails(ErrorKind::out_of_memory, "is full: 60 of 100 keys were not inserted",
                [&] { all.map.insert(keys, values); });
    all.map.reserve(100);
    all.map.insert(keys, values);
    all.map.insert(keys, upload(filled(i32, {100}, 0)));
    CHECK(all.map.find(keys).values.to_bytes() == values.to_bytes());
    check_fails(ErrorKind::shape, "100 keys and 1 values",
                [&] { all.map.insert(keys, tensor_with<int>({1})); });

    all.set.insert(tensor_with<int>({4, -1, 4, 0, 9}));
    all.set.erase(tensor_with<int>({9, 10}));
    CHECK(items_in<std::uint8_t>(all.set.contains(tensor_with<int>({-1, 0, 1, 4, 9}))) ==
          std::vector<std::uint8_t>{1, 1, 0, 1, 0});
    all.set.clear();
    CHECK(all.set.size() == 0);
  }
}

}  // namespace
}  // namespace kiln::test
