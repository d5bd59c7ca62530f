// The double is worth only what it rejects. Each check here breaks one rule.
#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "tests/amd/hip_kernels.hpp"
#include "tests/amd/violations/child.hpp"
#include "tests/amd/violations/client.hpp"

namespace kiln::test {
namespace {

using Misdeed = std::function<void(Client&)>;
using Packet = hsa_kernel_dispatch_packet_t;

Ending run(const Misdeed& misdeed) {
  static const std::string code = hip_kernels(parse_target("gfx90a")).code;
  return in_child([&] {
    static Client client(code);
    misdeed(client);
  });
}

void check_rejected(const std::string& rule, const Misdeed& misdeed) {
  const Ending ending = run(misdeed);
  INFO("expected '", rule, "', and got '", ending.errors, "'");
  CHECK(!ending.succeeded);
  CHECK(ending.errors.starts_with("HSA violation: "));
  CHECK(ending.errors.find(rule) != std::string::npos);
}

void check_launch_rejected(const std::string& rule, const Misdeed& spoil) {
  check_rejected(rule, [&](Client& client) {
    spoil(client);
    client.launch_and_wait();
  });
}

void check_packet_rejected(const std::string& rule, const std::function<void(Packet&)>& spoil) {
  check_launch_rejected(rule, [&](Client& client) { spoil(client.packet); });
}

void check_rejected_in_flight(const std::string& rule, const Misdeed& misdeed) {
  check_rejected(rule, [&](Client& client) {
    client.launch_held();
    misdeed(client);
    hsa_signal_store_screlease(client.gate, 0);
    Client::wait(client.packet.completion_signal);
  });
}

std::uint16_t dispatch_header(hsa_fence_scope_t acquire, hsa_fence_scope_t release) {
  return Client::header(HSA_PACKET_TYPE_KERNEL_DISPATCH, acquire, release);
}

hsa_signal_t copy(const Client& client, void* to, const void* from, std::size_t bytes,
                  hsa_signal_t after = {}) {
  const hsa_signal_t done = Client::new_signal();
  hsa_amd_memory_async_copy(to, client.gpu, from, client.gpu, bytes, after.handle != 0 ? 1 : 0,
                            &after, done);
  return done;
}

TEST_CASE("a client that keeps the rules gets its results") {
  const Ending ending = run([](Client& client) {
    client.launch_held();
    auto* sizes = static_cast<std::uint32_t*>(client.allocate(Client::kHostPool));
    const hsa_signal_t done =
        copy(client, sizes, client.buffer, 24, client.packet.completion_signal);
    hsa_signal_store_screlease(client.gate, 0);
    Client::wait(done);
    if (!std::equal(sizes, sizes + 6, std::array{2U, 1U, 1U, 64U, 1U, 1U}.begin())) {
      throw std::runtime_error("wrong results");
    }
    hsa_queue_destroy(client.queue);
    hsa_amd_memory_pool_free(client.buffer);
    hsa_executable_destroy(client.executable);
    hsa_code_object_reader_destroy(client.reader);
  });
  CHECK(ending.errors == "");
  CHECK(ending.succeeded);
}

TEST_CASE("malformed packets are rejected") {
  check_packet_rejected("unknown packet type", [](Packet& p) { p.header |= 0x40; });
  check_packet_rejected("reserved header bits", [](Packet& p) { p.header |= 0x8000; });
  check_packet_rejected("unknown fence scope", [](Packet& p) { p.header |= 3 << 9; });
  check_packet_rejected("barrier bit", [](Packet& p) { p.header &= ~0x100; });
  check_packet_rejected("reserved field", [](Packet& p) { p.reserved2 = 1; });
  check_packet_rejected("1 to 3 dimensions", [](Packet& p) { p.setup = 0; });
  check_packet_rejected("a size is zero", [](Packet& p) { p.grid_size_y = 0; });
  check_packet_rejected("unused dimension", [](Packet& p) { p.grid_size_z = 2; });
  check_packet_rejected("not whole groups", [](Packet& p) { p.grid_size_x = 2; });
  check_packet_rejected("group is larger",
                        [](Packet& p) { p.grid_size_x = p.workgroup_size_x = 512; });
  check_packet_rejected("2^32 work-items", [](Packet& p) {
    p.setup = 2;
    p.grid_size_y = 1U << 25;
  });
  check_packet_rejected("private segment", [](Packet& p) { p.private_segment_size = 0; });
  check_packet_rejected("group segment is too small", [](Packet& p) { p.group_segment_size = 0; });
  check_packet_rejected("group segment is too large",
                        [](Packet& p) { p.group_segment_size <<= 7; });
  check_packet_rejected("no such signal", [](Packet& p) { p.completion_signal = {1}; });
}

TEST_CASE("wrong argument blocks are rejected") {
  check_launch_rejected("misaligned",
                        [](Client& c) { c.packet.kernarg_address = &c.arguments->rotation; });
  check_launch_rejected("not from a kernarg pool", [](Client& c) {
    c.packet.kernarg_address = new (c.allocate(Client::kHostPool)) Client::Arguments(*c.arguments);
  });
  check_launch_rejected("hidden_block_count_x",
                        [](Client& c) { c.arguments->block_count[0] = 128; });
  check_launch_rejected("hidden_group_size_z", [](Client& c) { c.arguments->group_size[2] = 0; });
  check_launch_rejected("hidden_remainder_x", [](Client& c) { c.arguments->remainder[0] = 1; });
  check_launch_rejected("hidden_grid_dims", [](Client& c) { c.arguments->grid_dims = 3; });
  check_launch_rejected("pointer argument is outside", [](Client& c) { c.arguments->sizes = &c; });
  check_launch_rejected("can't reach", [](Client& c) {
    hsa_amd_agents_allow_access(1, &c.agents[2], nullptr, c.arguments);
  });
  check_rejected_in_flight("reused before its dispatch completed",
                           [](Client& c) { c.arguments->rotation = 1; });
}

TEST_CASE("breaches of the queue's protocol are rejected") {
  check_rejected("still invalid", [](Client& c) {
    c.reserve_slot();
    c.ring();
  });
  check_rejected("not reserved", [](Client& c) { c.ring(); });
  check_rejected_in_flight("old index", [](Client& c) { c.ring(); });
  check_rejected_in_flight("full queue", [](Client& c) {
    for (std::uint32_t count = 0; count < c.queue->size; ++count) {
      c.submit(&c.packet);
    }
  });
  check_rejected_in_flight("overwritten", [](Client& c) {
    ++static_cast<Packet*>(c.queue->base_address)[c.index].grid_size_x;
  });
  check_rejected("power of two", [](Client& c) {
    hsa_queue_create(c.gpu, 100, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &c.queue);
  });
#if defined(__x86_64__)
  check_rejected("header was valid before", [](Client& c) {
    auto* slot = reinterpret_cast<Packet*>(c.reserve_slot());
    *static_cast<volatile std::uint16_t*>(&slot->header) = c.packet.header;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    *slot = c.packet;
    c.ring();
  });
#endif
}

TEST_CASE("missing fences are rejected") {
  constexpr hsa_fence_scope_t kAgent = HSA_FENCE_SCOPE_AGENT;
  check_packet_rejected(
      "no fence", [](Packet& p) { p.header = dispatch_header(HSA_FENCE_SCOPE_NONE, kAgent); });
  check_packet_rejected("the host saw work complete with no system-scope release",
                        [](Packet& p) { p.header = dispatch_header(kAgent, kAgent); });
  check_rejected("a copy follows kernels with no system-scope release", [](Client& c) {
    c.packet.header = dispatch_header(kAgent, kAgent);
    c.submit(&c.packet);
    Client::wait(copy(c, c.allocate(Client::kHostPool), c.buffer, 4, c.packet.completion_signal));
  });
  check_launch_rejected("no system-scope acquire", [](Client& c) {
    c.hold_until(copy(c, c.buffer, c.allocate(Client::kHostPool), 4), kAgent);
    c.packet.header = dispatch_header(kAgent, HSA_FENCE_SCOPE_SYSTEM);
  });
}

TEST_CASE("nothing may be destroyed while it is in use") {
  check_rejected_in_flight("memory freed", [](Client& c) { hsa_amd_memory_pool_free(c.buffer); });
  check_rejected_in_flight("memory freed",
                           [](Client& c) { hsa_amd_memory_pool_free(c.arguments); });
  check_rejected_in_flight("signal destroyed", [](Client& c) { hsa_signal_destroy(c.gate); });
  check_rejected_in_flight("signal destroyed",
                           [](Client& c) { hsa_signal_destroy(c.packet.completion_signal); });
  check_rejected_in_flight("kernel destroyed",
                           [](Client& c) { hsa_executable_destroy(c.executable); });
  check_rejected_in_flight("queue destroyed", [](Client& c) { hsa_queue_destroy(c.queue); });
  check_rejected("reader destroyed", [](Client& c) { hsa_code_object_reader_destroy(c.reader); });
  check_rejected("memory freed", [](Client& c) {
    copy(c, c.buffer, c.arguments, 4, c.gate);
    hsa_amd_memory_pool_free(c.buffer);
  });
  check_launch_rejected("pointer argument is outside",
                        [](Client& c) { hsa_amd_memory_pool_free(c.buffer); });
  check_launch_rejected("no such kernel", [](Client& c) { hsa_executable_destroy(c.executable); });
}

TEST_CASE("wrong loads, copies and queries are rejected") {
  check_rejected("gfx90a was loaded on a gfx1100", [](Client& c) { c.load(c.agents[2]); });
  check_launch_rejected("no such kernel",
                        [](Client& c) { c.packet.kernel_object = c.kernel_object(c.load(c.gpu)); });
  check_rejected("changed while its reader lived", [](Client& c) {
    ++c.code.back();
    c.load(c.gpu);
  });
  check_rejected("source is outside", [](Client& c) { copy(c, c.buffer, &c, 4); });
  check_rejected("destination is outside", [](Client& c) { copy(c, c.buffer, c.arguments, 4097); });
  check_rejected("overlaps itself", [](Client& c) { copy(c, c.buffer, c.buffer, 4); });
  check_rejected("can't reach", [](Client& c) {
    hsa_amd_memory_async_copy(c.buffer, c.gpu, c.arguments, c.agents[0], 4, 0, nullptr, c.gate);
  });
  check_rejected("no profiled packet", [](Client& c) {
    c.launch_and_wait();
    hsa_amd_profiling_dispatch_time_t time = {};
    hsa_amd_profiling_get_dispatch_time(c.gpu, c.packet.completion_signal, &time);
  });
}

}  // namespace
}  // namespace kiln::test
