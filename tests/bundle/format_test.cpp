#include <cstdlib>

#include "cache/bundle_file.hpp"
#include "jit/bundle/bundle_state.hpp"
#include "jit/bundle/schema.hpp"
#include "tests/bundle/helpers.hpp"

namespace kiln::test {
namespace {

const std::string& small_bundle() {
  use_temporary_cache();
  static const std::string bytes = compile_bundle(
      {{"def f(x: f32[N]): return x + 1"}}, {.targets = {"cpu"}, .dimensions = {{"N", {1, 4}}}});
  return bytes;
}

/// With a good checksum, and `from` replaced in every table and plan.
std::string rewritten(const std::string& from, const std::string& to) {
  const cache::BundleFile file(small_bundle(), "");
  cache::BundleWriter writer;
  int changes = 0;
  const auto changed = [&](std::string part) {
    const std::size_t at = part.find(from);
    if (at != std::string::npos && !part.starts_with('\177')) {
      part.replace(at, from.size(), to);
      ++changes;
    }
    return part;
  };
  for (int number = 0; file.part(number) != file.index(); ++number) {
    REQUIRE(writer.add(changed(file.part(number))) == number);
  }
  std::string bytes = std::move(writer).finish(changed(file.index()));
  REQUIRE_MESSAGE(changes > 0, from);
  return bytes;
}

std::vector<float> call_small(const std::string& bytes) {
  const Tensor x = upload(array_of(f32, {1, 2}), Device("cpu"));
  return elements<float>(Bundle::from_bytes(bytes, "x.kpack").function().call({x})[0]);
}

struct AnyField {
  template <class T>
  operator T() const {
    std::abort();
  }
};

template <class T>
constexpr std::size_t member_count(auto... members) {
  if constexpr (requires { T{{members}..., {AnyField()}}; }) {
    return member_count<T>(members..., AnyField());
  } else {
    return sizeof...(members);
  }
}

struct FieldCounter {
  void operator()(const char* /*name*/, const auto& /*field*/) { ++count; }
  void added(const char* /*name*/, const auto& /*field*/) { ++count; }

  std::size_t count = 0;
};

}  // namespace

TEST_SUITE_BEGIN("no device");

TEST_CASE_TEMPLATE("the schema lists every field of a plan", T, Layout, plan::Symbol, plan::Guard,
                   plan::Argument, plan::Result, plan::Parameter, plan::TensorMap, plan::Work,
                   plan::Work::Traffic, plan::CustomShape, plan::Launch, plan::Plan,
                   KernelParameter) {
  T value;
  FieldCounter counter;
  bundle::fields(counter, value);
  // A plan's guards are stored apart from it.
  CHECK(counter.count + std::same_as<T, plan::Plan> == member_count<T>());
}

TEST_CASE("any changed byte, and any cut, is refused by name") {
  const std::string& good = small_bundle();
  CHECK(call_small(good) == std::vector<float>{2, 3});
  for (std::size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    for (const std::string& bad : {flipped, good.substr(0, at)}) {
      check_fails(ErrorKind::io, "x.kpack: ", [&] { Bundle::from_bytes(bad, "x.kpack"); });
    }
  }
  check_fails(ErrorKind::io, "x.kpack: the bundle is damaged", [&] { call_small(good + '\0'); });
  check_fails(ErrorKind::io, "absent.kpack", [] { Bundle::load("absent.kpack"); });
}

TEST_CASE("what a newer Kiln wrote is refused as that, unless it may be ignored") {
  std::string later = small_bundle();
  later[8] = 2;
  check_fails(ErrorKind::io, "needs a newer Kiln: it is of version 2", [&] { call_small(later); });
  for (const auto& [from, to] : std::vector<std::pair<std::string, std::string>>{
           {R"("cluster":)", R"("warp_specialised":true,"cluster":)"},
           {R"("functions":)", R"("weights":[],"functions":)"},
           {R"("source":"result")", R"("source":"texture")"},
           {R"("f32")", R"("f6e2m3")"},
           {R"( +")", R"( **")"},
           {R"("version":1)", R"("version":2)"}}) {
    const std::string bytes = rewritten(from, to);
    check_fails(ErrorKind::io, "x.kpack: the bundle needs a newer Kiln",
                [&] { call_small(bytes); });
  }
  CHECK(call_small(rewritten(R"("cluster":)", R"("_note":[1],"cluster":)")) ==
        std::vector<float>{2, 3});
}

TEST_CASE("an index that leads nowhere is refused, whatever the checksum says") {
  for (const auto& [from, to] : std::vector<std::pair<std::string, std::string>>{
           {R"("part":)", R"("part":99)"},
           {R"("plan_part":)", R"("plan_part":-1)"},
           {R"("code_part":)", R"("code_part":77)"},
           {R"("guards":[0)", R"("guards":[70)"},
           {R"("kernel":0)", R"("kernel":5)"},
           {R"("argument":0)", R"("argument":1)"},
           {R"("axis":0)", R"("axis":-1)"},
           {R"("axis":0)", R"("axis":4294967296)"},
           {R"("formula":"","number":0)", R"("formula":"","number":3)"},
           {R"("offset":0)", R"("offset":2147483647)"},
           {R"("bytes":8)", R"("bytes":9)"},
           {R"("argument_bytes":)", R"("argument_bytes":-)"},
           {R"("in_place":null)", R"("in_place":4)"},
           {R"("by_value":false)", R"("by_value":true)"},
           {R"("cluster":1)", R"("cluster":"1")"},
           {R"("cluster":1,)", ""},
           {R"("max":4)", R"("max":null)"},
           {"$0", "$1"},
           {"$0", "+"},
           {"$0", "$0 $0"},
           {R"("launches":[)", R"("launches":[[[)"}}) {
    INFO(from, " became ", to);
    const std::string bytes = rewritten(from, to);
    check_fails(ErrorKind::io, "x.kpack: the bundle is damaged", [&] { call_small(bytes); });
  }
}

TEST_CASE("a device takes the fittest code that it can run") {
  const auto usable = [](const char* device, const std::vector<std::string>& names) {
    std::vector<bundle::TargetPart> parts;
    for (const std::string& name : names) {
      parts.push_back({name});
    }
    std::vector<std::string> found;
    for (const auto* part : bundle::usable_on(bundle::parse_bundle_target(device), parts)) {
      found.push_back(part->target);
    }
    return comma_separated(found);
  };
  const std::vector<std::string> all = {
      "cpu:x86-64", "cpu:x86-64-v2", "cpu:x86-64-v4", "cpu:x86-64-v10", "emu:sm_80", "gfx90a",
      "gfx942",     "sm_100a",       "sm_75",         "sm_80",          "sm_90",     "sm_90a"};
  CHECK(usable("cpu:x86-64-v3", all) == "cpu:x86-64-v2, cpu:x86-64");
  CHECK(usable("sm_86", all) == "sm_80, sm_75");
  CHECK(usable("sm_90a", all) == "sm_90a, sm_90, sm_80, sm_75");
  CHECK(usable("sm_120", all) == "sm_90, sm_80, sm_75");
  CHECK(usable("gfx942", all) == "gfx942");
  CHECK(usable("emu:sm_90a", all).empty());
}

TEST_SUITE_END();

}  // namespace kiln::test
