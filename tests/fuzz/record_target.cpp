// What `kiln compile` is given of earlier runs: tuning results, and records of usage.
#include <exception>
#include <string>

#include "base/error.hpp"
#include "jit/bundle/encoding.hpp"
#include "jit/bundle/targets.hpp"
#include "jit/bundle/usage.hpp"
#include "jit/tuning/record.hpp"
#include "ops/program_text.hpp"
#include "tests/fuzz/helpers.hpp"
#include "tests/fuzz/targets.hpp"

namespace kiln::fuzz {
namespace {

void parse_record(std::string_view input) {
  if (input.find("\"choices\"") != std::string_view::npos) {
    try {
      detail::parse_tuning_record(std::string(input));
    } catch (const std::exception& error) {
      fail(ErrorKind::io, "{}", error.what());  // As its callers do.
    }
    return;
  }
  for (const bundle::Usage& usage : bundle::parse_usage(input, "input.kuse")) {
    bundle::parse_bundle_target(usage.target);
    if (!usage.kernel) {
      bundle::call_of(usage, ops::parse_program(usage.program, "input.kuse"), "input.kuse");
    }
  }
}

Inputs record_seeds() {
  const bundle::Usage call = {.target = "sm_80",
                              .program = "def f(x: f32[N, 4], s: f32): return x * s",
                              .arguments = {{{3, 4}, {4, 1}}, {.by_value = true}},
                              .results = {{.in_place = 0}}};
  const bundle::Usage kernel = {.target = "emu:gfx90a", .kernel = custom::Source{.name = "k"}};
  Inputs seeds = source_files("tests/fixtures/tuning", ".json");
  seeds.push_back(bundle::encode(call) + '\n' + bundle::encode(kernel) + '\n');
  return seeds;
}

}  // namespace

const FuzzTarget kRecord = {"record", parse_record, record_seeds};

}  // namespace kiln::fuzz
