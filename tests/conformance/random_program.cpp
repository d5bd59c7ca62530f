#include "tests/conformance/random_program.hpp"

#include "tests/conformance/random_line.hpp"

namespace kiln::test {
namespace {

constexpr std::int64_t kFewElements = 3000;

struct Limits {
  std::int64_t elements;  ///< Of the first value. Later ones may have twice as many.
  int fewest_lines;
  int most_lines;
  int usual_results;
};

Limits limits_of(Style style, Random& random) {
  switch (style) {
    case Style::tangled:
      return {kFewElements, 15, 60, 6};
    case Style::large:
      return {4'000'000, 2, 5, 2};
    default:
      return {random.one_in(3) ? kFewElements : 200'000, 2, 14, 2};
  }
}

class Generator {
 public:
  Generator(std::uint64_t seed, Style style) : random_(seed), style_(style) {}

  RandomProgram generate() {
    add_first_value();
    const std::int64_t length = random_.between(limits_.fewest_lines, limits_.most_lines);
    for (int attempt = 0; attempt < 10 * length && std::ssize(values()) < length; ++attempt) {
      draft_.try_line(guess_line(draft_, random_, style_));
    }
    std::vector<std::string> results = {values().back().name};
    while (!random_.one_in(limits_.usual_results)) {
      results.push_back(random_.pick(values()).name);
    }
    RandomProgram program{draft_.text_returning(comma_separated(results))};
    const ir::Graph graph = ops::parse_program(program.text, "random.kiln");
    const RunOptions options = choose_options(graph);
    program.fuse = !random_.one_in(30);
    for (const Dimensions& dimensions : choose_sizes(graph)) {
      program.calls.push_back({draw_inputs(graph, random_, dimensions, data_), options});
    }
    return program;
  }

 private:
  const std::vector<ProgramDraft::Value>& values() const { return draft_.values(); }

  void add_first_value() {
    Sizes shape;
    std::int64_t room = limits_.elements;
    for (const int rank = random_.pick({1, 2, 2, 2, 3, 3, 4}); std::ssize(shape) < rank;) {
      if (const std::int64_t size = any_size(random_, style_); size <= room) {
        room /= std::max<std::int64_t>(size, 1);
        shape.push_back(size);
      }
    }
    if (style_ == Style::large) {
      shape[random_.between(0, std::ssize(shape) - 1)] *= room;
    }
    std::vector<std::string> sizes;
    for (const std::int64_t size : shape) {
      sizes.push_back(random_.one_in(3) ? draft_.add_dimension(size) : std::to_string(size));
    }
    const std::string name = draft_.add_parameter(any_dtype(random_), sizes);
    draft_.try_line(name);
  }

  std::vector<Dimensions> choose_sizes(const ir::Graph& graph) {
    std::vector<Dimensions> choices = {draft_.dimensions()};
    const std::size_t wanted = style_ == Style::large ? 1 : 3;
    for (int attempt = 0; attempt < 8 && choices.size() < wanted; ++attempt) {
      Dimensions other = draft_.dimensions();
      for (auto& [name, size] : other) {
        const std::int64_t unrelated = any_size(random_, style_);
        size = random_.pick({size, size + 1, size + 16, size * 2, size / 2, size % 5, unrelated});
      }
      if (std::ranges::count(choices, other) == 0 && draft_.allows(graph, other)) {
        choices.push_back(other);
      }
    }
    return choices;
  }

  RunOptions choose_options(const ir::Graph& graph) {
    RunOptions options = {
        .arguments = {},
        .results = random_.one_in(10) ? Arrangement::misaligned : Arrangement::dense,
        .by_value = random_.one_in(2),
        // That variant gives a whole block to each row, which is slow to emulate for many.
        .any_size = limits_.elements == kFewElements && random_.one_in(2)};
    for (const ir::NodePtr& input : graph.inputs) {
      const auto argument = static_cast<int>(options.arguments.size());
      const auto result = static_cast<int>(random_.between(0, std::ssize(graph.outputs) - 1));
      const ir::Node& output = *graph.outputs[result];
      const bool in_place =
          input->rank() > 0 && input->dtype != i4 && output.dtype == input->dtype &&
          output.shape == input->shape &&
          std::ranges::count(options.in_place, result, &JitOptions::InPlace::result) == 0 &&
          random_.one_in(2);
      if (in_place) {
        options.in_place.push_back({result, argument});
      }
      options.arguments.push_back(
          in_place || !random_.one_in(3)
              ? Arrangement::dense
              : static_cast<Arrangement>(random_.between(1, kArrangementCount - 1)));
    }
    return options;
  }

  Random random_;
  Style style_;
  // Extreme values leave too much of a long program's results undecided.
  Values data_ = style_ != Style::tangled && random_.one_in(6)
                     ? Values::wide
                     : random_.pick({Values::whole, Values::whole, Values::ordinary});
  Limits limits_ = limits_of(style_, random_);
  ProgramDraft draft_{2 * limits_.elements, data_};
};

}  // namespace

RandomProgram random_program(std::uint64_t seed, Style style) {
  return Generator(seed, style).generate();
}

}  // namespace kiln::test
