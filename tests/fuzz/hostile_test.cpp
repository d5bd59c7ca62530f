// Inputs that could crash a parser, or have it take far more memory than they have bytes.
#include <doctest/doctest.h>
#include <sys/resource.h>

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "cache/bundle_file.hpp"
#include "jit/remote/cbor.hpp"
#include "jit/remote/protocol.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/failures.hpp"

namespace kiln::fuzz {
namespace {

using nlohmann::json;

void check_refused(const FuzzTarget& target, const std::string& input, ErrorKind kind,
                   const std::string& words) {
  isolate_process();
  test::check_fails(kind, words, [&] { target.parse(input); });
}

/// The first seed that holds `from`, with `to` in its place.
std::string seed_with(const FuzzTarget& target, const std::string& from, const std::string& to) {
  for (std::string seed : target.seeds()) {
    if (const std::size_t at = seed.find(from); at != std::string::npos) {
      return seed.replace(at, from.size(), to);
    }
  }
  FAIL("no seed holds ", from);
  return {};
}

std::string metadata_with(const char* key, const json& value) {
  json metadata = json::from_msgpack(kCodeObject.seeds().back());
  metadata["amdhsa.kernels"][0][key] = value;
  std::string bytes;
  json::to_msgpack(metadata, bytes);
  return bytes;
}

std::string kernels_request_with(const char* pointer, const json& value) {
  const codegen::Call call = {.arguments = {{{3, 4}, {9, 2}, Layout::any(2)}}, .results = {{}}};
  json request = detail::from_cbor(detail::encode_request(
      {.target = parse_target("sm_80"), .program = {{"def f(x: f32[N, 4]): return -x", call}}}));
  request[json::json_pointer(pointer)] = value;
  return "POST /v1/kernels\n--\n" + detail::to_cbor(request);
}

}  // namespace

TEST_CASE("a number that its field can't hold is refused, and not cut down to fit") {
  for (const json& number : {json(1e300), json(1.5), json((1LL << 32) + 1)}) {
    const std::string words = "not a whole number, or is out of range";
    check_refused(kCodeObject, metadata_with(".wavefront_size", number), ErrorKind::device, words);
    check_refused(kRecord, seed_with(kRecord, R"("version": 1)", R"("version": )" + number.dump()),
                  ErrorKind::io, words);
    for (const char* field : {"/version", "/target/processors", "/call/results/0/in_place",
                              "/call/arguments/0/rules/0"}) {
      check_refused(kService, kernels_request_with(field, number), ErrorKind::argument, words);
    }
  }
}

TEST_CASE("a code object's metadata can't exhaust the stack, or allow no threads") {
  constexpr char kListOfOne = '\x91';
  check_refused(kCodeObject, std::string(1 << 20, kListOfOne), ErrorKind::device, "too deeply");
  check_refused(kCodeObject, metadata_with(".max_flat_workgroup_size", 0), ErrorKind::device,
                "allows no threads");
}

TEST_CASE("the service refuses a call that does not fit its program") {
  for (const auto& [field, value] : std::initializer_list<std::pair<const char*, json>>{
           {"/call/arguments", json::array()},
           {"/call/results", json::array()},
           {"/call/results/0/in_place", 0},
           {"/call/results/0/in_place", 1},
           {"/call/arguments/0/shape", json::array()},
           {"/call/arguments/0/shape/0", -1},
           {"/call/arguments/0/shape/1", 5},
           {"/call/arguments/0/strides", json::array()},
           {"/call/arguments/0/by_value", true},
           {"/call/arguments/0/rules/0", 0},
           {"/call/arguments/0/rules/0", 2},
           {"/call/arguments/0/rules/0", -4}}) {
    INFO(std::string(field), " is ", value.dump());
    check_refused(kService, kernels_request_with(field, value), ErrorKind::argument,
                  "the call does not fit its program");
  }
}

TEST_CASE("a plan's addresses can't overflow") {
  std::string input =
      seed_with(kBundle, R"("formula":"","number":0,"offset":24,"source":"argument")",
                R"("formula":"9223372036854775807","number":0,"offset":24,"source":"temporary")");
  const std::string workspace = R"("workspace_bytes":")";
  const std::size_t start = input.find(workspace) + workspace.size();
  input.replace(start, input.find('"', start) - start, "256");
  check_refused(kBundle, input, ErrorKind::shape, "overflows 64 bits");
}

TEST_CASE("a bundle's part can't claim more bytes than it could unpack to") {
  // A zstd frame that states a size of 1 GiB, and has one empty block.
  const std::string frame("\x28\xb5\x2f\xfd\xa0\0\0\0\x40\x01\0\0", 12);
  std::string file = cache::BundleWriter().finish("");
  file.resize(file.find("\x28\xb5\x2f\xfd"));
  file[file.size() - sizeof(std::uint64_t)] = static_cast<char>(frame.size());
  const auto peak_kibibytes = [] {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const long before = peak_kibibytes();
  check_refused(kBundle, file + frame, ErrorKind::io, "part 0 can't be unpacked");
  CHECK(peak_kibibytes() - before < 100'000);
}

TEST_CASE("a kernel's signature can't name a type that there is not") {
  const std::string seed = kCacheEntry.seeds().front();
  const std::size_t first_parameter = seed.find("kiln sig") + 20;
  const auto with_field = [&](std::size_t number, char low_byte) {
    return std::string(seed).replace(first_parameter + 4 * number, 1, 1, low_byte);
  };
  check_refused(kCacheEntry, with_field(0, 99), ErrorKind::compile, "parameter 1");
  check_refused(kCacheEntry, with_field(1, 99), ErrorKind::internal, "unknown dtype");
  check_refused(kCacheEntry, with_field(3, 0), ErrorKind::compile, "parameter 1");
}

}  // namespace kiln::fuzz
