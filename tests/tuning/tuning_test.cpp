#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "codegen/matmul/schedule.hpp"
#include "jit/from_graph.hpp"
#include "jit/tuning/race.hpp"
#include "jit/tuning/tuner.hpp"
#include "ops/program_text.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/program.hpp"
#include "tests/support/search.hpp"

namespace kiln::test {
namespace {

using detail::Chosen;
using detail::TuningStore;

void replace_in_file(const std::string& path, const std::string& from, const std::string& to) {
  std::string text = contents_of(path);
  REQUIRE(has(text, from));
  write_file(path, text.replace(text.find(from), from.size(), to));
}

struct OwnStore {
  TemporaryFolder folder;
  ScopedVariable variable{"KILN_TUNING_DIR", folder.path().c_str()};
};

std::vector<Argument> uploaded(const Arrays& inputs) {
  std::vector<Argument> arguments;
  for (const HostArray& input : inputs) {
    arguments.emplace_back(upload(input));
  }
  return arguments;
}

detail::VariantRequest request_for(const Program& program, const Arrays& inputs) {
  return {.graph = program.graph(),
          .call = call_of(program.graph(), inputs, {}),
          .device = runtime::Access::of(device_under_test())};
}

std::string launches_in(const std::string& explanation) {
  return explanation.substr(0, explanation.find("workspace:"));
}

// With it, the later a candidate of the first problem is listed, the faster it seems.
class RiggedTuner : public detail::Tuner {
 public:
  /// The last `spoiled` of the first problem's `candidates` write only half of what they should.
  static Tuning tune(const Program& program, const Arrays& inputs, int candidates, int spoiled) {
    const std::vector<Argument> arguments = uploaded(inputs);
    return RiggedTuner(request_for(program, inputs), candidates, spoiled)
        .run({.given = arguments}, program.function().result_types(arguments));
  }

 private:
  RiggedTuner(const detail::VariantRequest& request, int candidates, int spoiled)
      : Tuner(request, {.candidates = candidates}),
        names_(request.lower().choices.at(0).candidates),
        first_spoiled_(candidates - spoiled),
        end_(candidates) {}

  std::ptrdiff_t place_of(const Chosen& chosen) const {
    return std::ranges::find(names_, chosen.at(0)) - names_.begin();
  }

  codegen::Program lower(const Chosen& chosen) const override {
    const bool is_reference = !std::exchange(has_reference_, true);
    if (is_reference || place_of(chosen) < first_spoiled_ || place_of(chosen) >= end_) {
      return Tuner::lower(chosen);
    }
    // A template's blocks may share out the tiles, and finish them all however few they are.
    Chosen plain = chosen;
    plain.at(0) = codegen::kPlainMatmul;
    codegen::Program program = Tuner::lower(plain);
    std::vector<Formula::Step>& steps = program.plan.launches.at(0).blocks.steps;
    steps.insert(steps.end(), {{Formula::Op::constant, 2}, {Formula::Op::floor_div}});
    return program;
  }

  double seconds_of(const Contender& contender) override {
    return 1 / (1 + static_cast<double>(place_of(contender.chosen)));
  }

  std::vector<std::string> names_;
  int first_spoiled_;
  int end_;
  mutable bool has_reference_ = false;
};

constexpr const char* kRows = "def f(a: bf16[M, 64], b: bf16[96, 64]): return a @ b.T";
constexpr const char* kMasked =
    "def f(a: bf16[M, 64], b: bf16[96, 64]): return where(arange(96) < 48, a @ b.T, -3e38)";
constexpr const char* kLayers =
    "def f(ids: i64[48], table: bf16[7, 64], w: bf16[64, 64], v: bf16[32, 64]):\n"
    "  return relu(embedding(ids, table) @ w.T) @ v.T @ v @ v.T";

TEST_CASE_FIXTURE(OwnStore, "tuning an update in place leaves it to be applied once") {
  const std::vector<JitOptions::InPlace> in_place = {{.result = 0, .arg = 0}};
  const auto tune_and_call = [&](Program& program) {
    const Arrays inputs = program.draw({}, Values::whole);
    const Tensor x = upload(inputs[0]);
    const std::vector<Argument> arguments = {x, upload(inputs[1]), upload(inputs[2])};
    int lines = 0;
    Tuning tuning = tune(program.function(), arguments,
                         {.candidates = 2, .progress = [&](const std::string&) { ++lines; }});
    CHECK((lines > 0) == !tuning.problems.empty());
    check_identical({inputs[0]}, {download(x)});
    program.function().call(arguments);
    program.expect(inputs, {download(x)}, {.in_place = in_place});
    return tuning;
  };
  const std::string parameters = "x: f32[96, 64], a: bf16[96, 32], b: bf16[32, 64]";
  Program doubling(parameters, "x * 2", {.in_place = in_place});
  CHECK(tune_and_call(doubling).problems.empty());
  CHECK(folder.files().empty());

  Program adding(parameters, "x * 2 + matmul(a, b, out_dtype=f32)", {.in_place = in_place});
  const Tuning tuning = tune_and_call(adding);
  REQUIRE(tuning.problems.size() == 1);
  CHECK(tuning.problems[0].candidates.size() == 2);
  for (const Tuning::Candidate& candidate : tuning.problems[0].candidates) {
    CHECK(candidate.rejection == "");
  }
  CHECK(folder.files() == std::vector<std::string>{tuning.file});
}

TEST_CASE_FIXTURE(OwnStore, "a candidate that writes half its output is rejected, however fast") {
  // The huge values of the mask must not loosen the check.
  Program program(kMasked);
  const Arrays inputs = program.draw({{"M", 100}});
  const Tuning::Problem problem = RiggedTuner::tune(program, inputs, 3, 1).problems.at(0);
  CHECK(has(problem.candidates.at(2).rejection, "of the 9600 elements of result 0 are wrong"));
  CHECK(problem.candidates[0].rejection == "");
  CHECK(problem.winner == 1);

  const std::string stored = contents_of(folder.files().at(0));
  check_fails(ErrorKind::fault, "every candidate",
              [&] { RiggedTuner::tune(program, inputs, 3, 3); });
  CHECK(contents_of(folder.files().at(0)) == stored);
}

TEST_CASE_FIXTURE(OwnStore, "so is one that writes half a temporary; like products go together") {
  Program program(kLayers);
  Arrays inputs = program.draw();
  inputs[0] = Random(2).integers(i64, {48}, 0, 6);
  const Tuning tuning = RiggedTuner::tune(program, inputs, 3, 1);
  REQUIRE(tuning.problems.size() == 3);
  CHECK(has(tuning.problems[0].candidates.at(2).rejection, "of result 0 are wrong"));
  CHECK(tuning.problems[0].winner == 1);
  CHECK(tuning.problems[1].winner == 0);
  CHECK(has(program.function().explain(uploaded(inputs)), "tuned: as stored"));
}

TEST_CASE_FIXTURE(OwnStore, "a winner serves its class of sizes, while it makes the same source") {
  Program program(kRows);
  const auto plan_for = [&](std::int64_t rows, const JitOptions& options = {}) {
    return Function::parse(kRows, {}, options).explain(uploaded(program.draw({{"M", rows}})));
  };
  const std::string untuned = plan_for(100);
  const std::string larger = plan_for(200);
  const Tuning tuning = RiggedTuner::tune(program, program.draw({{"M", 100}}), 2, 0);
  detail::VariantRequest request = request_for(program, program.draw({{"M", 100}}));
  request.options.explain = true;
  const std::string winner =
      launches_in(request.lower({tuning.problems.at(0).candidates.at(1).name}).explanation);
  REQUIRE(launches_in(untuned) != winner);

  CHECK(launches_in(plan_for(100)) == winner);
  CHECK(launches_in(plan_for(77)) == winner);
  CHECK(plan_for(200) == larger);
  CHECK(!has(plan_for(100, {.fast_math = true}), "tuned"));
  const std::int64_t compiled = statistics().compiled;
  program.check_random({{"M", 77}});
  CHECK(statistics().compiled == compiled);

  replace_in_file(tuning.file, R"("winner_source": ")", R"("winner_source": "0)");
  CHECK(plan_for(100).starts_with(untuned + "not tuned"));
  write_file(tuning.file, "{");
  CHECK(has(standard_error_of([&] { CHECK(plan_for(100) == untuned); }), tuning.file.string()));
}

TEST_CASE_FIXTURE(OwnStore, "a function that was called with views is made again after tuning") {
  Program program("a: i8[20, 32], b: i8[32, 24]", "a @ b");
  const Arrays inputs = program.draw();
  const GuardedTensor a(inputs[0], Arrangement::padded_rows);
  const GuardedTensor b(inputs[1], Arrangement::reversed);
  const std::vector<Argument> arguments = {a.tensor(), b.tensor()};
  program.function().prepare(arguments);
  const Tuning tuning = tune(program.function(), arguments, {.candidates = 1});
  CHECK(tuning.problems.at(0).candidates.at(0).rejection == "");
  CHECK((a.is_untouched() && b.is_untouched()));
  CHECK(has(program.function().explain(arguments), "tuned: as stored"));
  const std::int64_t variants = statistics().variants;
  program.function().prepare(arguments);
  CHECK(statistics().variants == variants + 1);
}

TEST_CASE_FIXTURE(OwnStore, "tuning that can't be done says so before it starts") {
  Program program(kRows);
  const std::vector<Argument> arguments = uploaded(program.draw({{"M", 100}}));
  const std::int64_t launches = statistics().launches;
  check_fails(ErrorKind::argument, "at least 1 candidate",
              [&] { tune(program.function(), arguments, {.candidates = 0}); });
  check_fails(ErrorKind::argument, "takes 2 arguments", [&] { tune(program.function(), {}); });
  write_file(folder / "file", "");
  const ScopedVariable blocked("KILN_TUNING_DIR", (folder / "file").c_str());
  check_fails(ErrorKind::io, folder / "file", [&] { tune(program.function(), arguments); });
  CHECK(statistics().launches == launches);
}

TEST_SUITE("no device") {
  TEST_CASE("the rigged programs have enough candidates on a real GPU too") {
    const auto candidates_of = [](const char* text, const detail::Dimensions& sizes) {
      const ir::Graph graph = ops::parse_program(text, "<text>");
      return detail::lower_dense(graph, sizes, parse_target("sm_90a"))
          .choices.at(0)
          .candidates.size();
    };
    CHECK(candidates_of(kRows, {{"M", 100}}) >= 2);
    CHECK(candidates_of(kMasked, {{"M", 100}}) >= 3);
    CHECK(candidates_of(kLayers, {}) >= 3);
  }

  // The fixture stands for users' files: it must never be changed or renamed.
  TEST_CASE_FIXTURE(OwnStore, "a result of version 1 is found and read") {
    std::filesystem::copy(fixtures_folder() + "/tuning", folder.path());
    const TuningStore store = TuningStore::from_environment();
    const detail::TuningSubject subject = {"Example GPU", "example compiler 1.0", "0123abcd"};
    const detail::TuningRecord record = store.read(subject).value_or(detail::TuningRecord());
    CHECK(record.function == "layer");
    CHECK(record.winner_source == "4567cdef");
    CHECK(record.target == "sm_90a");
    CHECK(record.processors == 132);
    REQUIRE(record.choices.size() == 2);
    CHECK(record.choices[0].problem == "matmul of bf16 into [M, 96], over 64");
    CHECK(record.choices[0].winner == "large tiles");
    CHECK(record.choices[1].winner == "a reduction");
    CHECK(!store.read({"Another GPU", subject.compiler, subject.default_source}));
    CHECK(!store.read({subject.card, "example compiler 1.1", subject.default_source}));

    replace_in_file(store.path_of(subject), R"("version": 1)", R"("version": 99)");
    CHECK(has(standard_error_of([&] { CHECK(!store.read(subject)); }), "version 99"));
  }

  TEST_CASE("the default is kept unless another is clearly faster") {
    const auto winner_of = [](const std::vector<std::vector<double>>& cycles) {
      std::vector<std::size_t> turns(cycles.size());
      const auto next = [&](std::size_t i) { return cycles[i][turns[i]++ % cycles[i].size()]; };
      return detail::race(cycles.size(), next).winner;
    };
    CHECK(winner_of({{100}}) == 0);
    CHECK(winner_of({{100}, {99.5}, {300}}) == 0);
    CHECK(winner_of({{100}, {97}, {95}, {300}}) == 2);
    CHECK(winner_of({{80, 100, 120}, {75, 95, 115}}) == 0);
    CHECK(winner_of({{100}, {900, 90, 90, 90, 90, 90}}) == 1);
    std::vector<double> lucky_at_first(20, 101);
    std::fill_n(lucky_at_first.begin(), 5, 90);
    CHECK(winner_of({{100}, lucky_at_first}) == 0);
  }
}

}  // namespace
}  // namespace kiln::test
