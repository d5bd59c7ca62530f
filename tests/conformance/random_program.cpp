#include "tests/conformance/random_program.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "tests/conformance/program_draft.hpp"

namespace kiln::test {
namespace {

using Value = ProgramDraft::Value;

struct Limits {
  std::int64_t elements;  ///< Of the first value. Later ones may have twice as many.
  int fewest_lines;
  int most_lines;
  int usual_results;
};

Limits limits_of(Style style) {
  switch (style) {
    case Style::tangled:
      return {3000, 15, 60, 6};
    case Style::large:
      return {4'000'000, 2, 5, 2};
    default:
      return {200'000, 2, 14, 2};
  }
}

std::string repeated(std::string_view text, int count) {
  return fmt::format("{}", fmt::join(std::vector(count, text), ""));
}

// A call's arguments are evaluated in any order, so no call here makes two random choices.
class Generator {
 public:
  Generator(std::uint64_t seed, Style style) : random_(seed), style_(style) {}

  RandomProgram generate() {
    add_first_value();
    const std::int64_t length = random_.between(limits_.fewest_lines, limits_.most_lines);
    for (int attempt = 0; attempt < 10 * length && std::ssize(values()) < length; ++attempt) {
      draft_.try_line(guess());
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
  const std::vector<Value>& values() const { return draft_.values(); }

  std::string_view any_dtype() {
    return random_.one_in(5)
               ? dtype_name(static_cast<DType>(random_.between(0, kDTypeCount - 2)))
               : dtype_name(random_.pick({f32, f32, f32, bf16, bf16, f16, f64, i32, i64, u8}));
  }

  std::int64_t any_size() {
    if (random_.one_in(40)) {
      return 0;
    }
    if (style_ == Style::tangled) {
      return random_.pick({1, 2, 4, 4, 6, 8, 8, 16, 16, 33, 64, 200});
    }
    if (random_.one_in(5)) {
      return random_.pick({256, 257, 768, 1000, 1024, 2048, 4096, 4097, 20000, 65536, 70001});
    }
    return random_.pick(
        {1, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 24, 31, 32, 33, 63, 64, 65, 96, 128});
  }

  void add_first_value() {
    Sizes shape;
    std::int64_t room = limits_.elements;
    for (const int rank = random_.pick({1, 2, 2, 2, 3, 3, 4}); std::ssize(shape) < rank;) {
      if (const std::int64_t size = any_size(); size <= room) {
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
    const std::string name = draft_.add_parameter(any_dtype(), sizes);
    draft_.try_line(name);
  }

  bool can_declare(const ir::Index& size) const {
    return size.constant() || draft_.dimensions().contains(size.to_string());
  }

  /// A new argument that broadcasts to the shape of `x`.
  std::string parameter_like(const Value& x, std::string_view dtype) {
    std::vector<std::string> sizes;
    const bool shrinks = random_.one_in(2);
    for (const ir::Index& size :
         std::span(x.node->shape).subspan(shrinks ? random_.between(0, x.rank()) : 0)) {
      sizes.push_back(can_declare(size) && !(shrinks && random_.one_in(4)) ? size.to_string()
                                                                           : "1");
    }
    return draft_.add_parameter(dtype, sizes);
  }

  /// Something to combine with `x`: an earlier value, a new argument or a number.
  std::string partner(const Value& x, bool must_be_exact) {
    const Value other = random_.pick(values());
    if (random_.one_in(2) && !(must_be_exact && other.is_inexact)) {
      return other.name;
    }
    if (random_.one_in(4)) {
      return random_.pick({"1", "2", "3", "(-1)", "0.5"});
    }
    if (random_.one_in(30)) {
      return fmt::format("astype({}, {})", parameter_like(x, "i4"), dtype_name(x.node->dtype));
    }
    return parameter_like(x, random_.one_in(4) ? any_dtype() : dtype_name(x.node->dtype));
  }

  std::string continuous(const Value& x) {
    const char* pattern = random_.pick({"{0} + {1}",
                                        "{0} + {1}",
                                        "{1} - {0}",
                                        "{0} * {1}",
                                        "{0} * {1}",
                                        "maximum({0}, {1})",
                                        "minimum({0}, {1})",
                                        "{0} / (abs({1}) + 1)",
                                        "-{0}",
                                        "abs({0})",
                                        "relu({0})",
                                        "sqrt(abs({0}))",
                                        "tanh({0})",
                                        "exp(-abs({0}))",
                                        "log1p(abs({0}))",
                                        "erf({0})",
                                        "sigmoid({0})",
                                        "silu({0})",
                                        "gelu({0})",
                                        "astype({0}, f32)",
                                        "astype({0}, bf16)",
                                        "astype({0}, f16)",
                                        "where({2}, {0}, {1})"});
    const std::string_view text = pattern;
    const std::string second = text.find("{1}") != text.npos ? partner(x, false) : "";
    const std::string condition = text.find("{2}") != text.npos ? parameter_like(x, "bool") : "";
    return fmt::format(fmt::runtime(text), x.name, second, condition);
  }

  std::string discontinuous(const Value& x) {
    if (random_.one_in(3)) {
      return fmt::format("astype({}, {})", x.name, any_dtype());
    }
    const char* pattern = random_.pick({"{0} // {1}", "{0} % {1}", "{0} < {1}", "{0} == {1}",
                                        "{0} & {1}", "{0} ^ {1}", "{0} << {1}", "{0} >> {1}",
                                        "floor({0} / {1})", "where({0} > {1}, {0}, {1} * 2)"});
    return fmt::format(fmt::runtime(pattern), x.name, partner(x, true));
  }

  std::string permutation(int rank) {
    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    for (int last = rank - 1; last > 0; --last) {
      std::swap(order[last], order[random_.between(0, last)]);
    }
    return fmt::format("({},)", fmt::join(order, ", "));
  }

  std::string subscript(const Value& x, int axis) {
    return fmt::format("{}[{}{}]", x.name, repeated(":, ", axis),
                       random_.pick({"1:", ":-1", "::2", "::-1", "1::3", "-2::-2", "2:9", ":1",
                                     "-8:", "0", "-1", "None", "4:", "3:-5", "::-4"}));
  }

  /// Reshapes `x` with the size of `axis` replaced by `sizes`.
  static std::string resized(const Value& x, int axis, std::string_view sizes) {
    std::vector<std::string> shape;
    for (int other = 0; other < x.rank(); ++other) {
      shape.push_back(other == axis ? std::string(sizes)
                                    : fmt::format("{}.shape[{}]", x.name, other));
    }
    return fmt::format("reshape({}, ({},))", x.name, comma_separated(shape));
  }

  std::string view(const Value& x, int axis) {
    switch (random_.between(0, 8)) {
      case 0:
      case 1:
        return fmt::format("transpose({}, {})", x.name, permutation(x.rank()));
      case 2:
        return resized(x, axis,
                       random_.pick({"2, -1", "-1, 2", "-1, 3", "4, -1", "-1, 8", "-1, 32"}));
      case 3:
        return fmt::format(
            "reshape({0}, ({1}))", x.name,
            fmt::format(fmt::runtime(random_.pick({"-1,", "-1, {}.shape[{}]", "{}.shape[{}], -1"})),
                        x.name, axis));
      case 4:
        return fmt::format("broadcast_to({0}, ({1},) + {0}.shape)", x.name, random_.between(1, 5));
      case 5:
        return fmt::format("reshape({0}, {1}.shape) + {1}", x.name, random_.pick(values()).name);
      default:
        return subscript(x, axis);
    }
  }

  std::string join(const Value& x, int axis) {
    switch (random_.between(0, 6)) {
      case 0:
        return fmt::format("stack([{0}, {0} * 2], axis={1})", x.name, axis);
      case 1: {
        const std::int64_t before = random_.between(0, 3);
        return fmt::format("pad({}, ({}, 1), mode='{}')", x.name, before,
                           random_.pick({"constant", "constant", "edge", "reflect", "wrap"}));
      }
      case 2: {
        const char* window = random_.pick({"(2, 3), stride=(1, 2)", "2", "3, stride=2, padding=1"});
        return fmt::format("{}_pool2d({}, {})", random_.pick({"max", "avg"}), x.name, window);
      }
      case 3: {
        const std::string piece = subscript(x, axis) + ", ";
        return fmt::format("concatenate([{}], axis={})", repeated(piece, random_.pick({3, 5, 40})),
                           axis);
      }
      default: {
        const std::string other =
            random_.one_in(2) ? random_.pick(values()).name : subscript(x, axis);
        return fmt::format("concatenate([{}, {}], axis={})", other, x.name, axis);
      }
    }
  }

  std::string reduction(const Value& x, int axis) {
    std::string axes = std::to_string(axis);
    if (random_.one_in(4)) {
      axes = random_.one_in(2) ? "None"
                               : fmt::format("({}, {})", axis, random_.between(0, x.rank() - 1));
    }
    const char* call =
        x.is_inexact || !random_.one_in(3)
            ? random_.pick({"sum({}", "sum({}", "sum({}", "max({}", "min({}", "mean({}", "var({}"})
            : random_.pick({"argmax({}", "argmin({}", "any({} > 3", "all({} < 4", "prod({} | 1"});
    const std::string head = fmt::format(fmt::runtime(call), x.name);
    if (random_.one_in(3)) {
      return fmt::format("{} - {}, axis={}, keepdims=True)", x.name, head, axes);
    }
    return fmt::format("{}, axis={}, keepdims={})", head, axes, random_.pick({"True", "False"}));
  }

  std::string along_axis(const Value& x, int axis) {
    const char* pattern =
        x.is_inexact || !random_.one_in(4)
            ? random_.pick({"softmax({0}, axis={1})", "log_softmax({0}, axis={1})",
                            "rms_norm({0}, None)", "layer_norm({0}, None, None)",
                            "cumsum({0}, axis={1})", "cumsum({0}, axis={1})"})
            : random_.pick({"sort({0}, axis={1})", "argsort({0}, axis={1}, descending=True)",
                            "topk({0}, 3, axis={1})[1]"});
    return fmt::format(fmt::runtime(pattern), x.name, axis);
  }

  /// Indices are wrapped into range, but for a few that are meant to fault.
  std::string indexing(const Value& x, int axis) {
    const char* dtype = random_.pick({"i32", "i64"});
    const std::string size =
        fmt::format("({}.shape[{}]{})", x.name, axis, random_.one_in(8) ? " + 1" : "");
    const std::int64_t kind = random_.between(0, 4);
    if (kind == 0) {
      const std::string indices = draft_.add_parameter(dtype, {std::to_string(any_size())});
      return fmt::format("take({0}, {1} % (2 * {2}) - {2}, axis={3})", x.name, indices, size, axis);
    }
    if (kind == 1) {
      const std::string update = subscript(x, axis);
      return fmt::format("update_slice({}, {} * 2, ({}{} % 2,))", x.name, update,
                         repeated("0, ", axis), draft_.add_parameter(dtype, {}));
    }
    const std::string source = kind == 4 && !x.is_inexact
                                   ? fmt::format("argmax({}, axis={}, keepdims=True)", x.name, axis)
                                   : parameter_like(x, dtype);
    const std::string indices =
        fmt::format("broadcast_to({} * 37 % {}, {}.shape)", source, size, x.name);
    return kind == 3 ? fmt::format("scatter_add({0}, {1}, {2}, {0})", x.name, axis, indices)
                     : fmt::format("take_along_axis({}, {}, axis={})", x.name, indices, axis);
  }

  /// A product over the last axis of `x`, or of another value with `x`.
  std::string product(const Value& x) {
    if (random_.one_in(5)) {
      const char* pattern = random_.pick(
          {"{0} @ {1}", "{0} @ swapaxes({1}, -1, -2)", "einsum('...ji,...jk->...ki', {0}, {1})"});
      const std::string other = random_.pick(values()).name;
      return fmt::format(fmt::runtime(pattern), other, x.name);
    }
    const std::string_view dtype = random_.one_in(6) ? any_dtype() : dtype_name(x.node->dtype);
    const ir::Index& last = x.node->shape.back();
    const std::string depth = can_declare(last) ? last.to_string() : "1";
    const std::string width = std::to_string(random_.pick({1, 3, 8, 16, 17, 24, 32, 40}));
    const auto weights = [&](std::string_view type) {
      return draft_.add_parameter(type, {width, depth});
    };
    switch (random_.between(0, 4)) {
      case 0:
        return fmt::format("{} @ {}", x.name, draft_.add_parameter(dtype, {depth, width}));
      case 1:
        return fmt::format("{} @ swapaxes({}, -1, -2)", weights(dtype), x.name);
      case 2: {
        const std::string gate = weights(dtype);
        return fmt::format("relu({0} @ {1}.T) * ({0} @ {2}.T)", x.name, gate, weights(dtype));
      }
      case 3: {
        const std::string packed = weights(random_.pick({"i4", "i8"}));
        return fmt::format("linear({}, dequantize({}, {}))", x.name, packed,
                           draft_.add_parameter(dtype, {width, random_.pick({"1", "2"})}));
      }
      default: {
        const std::string weight = weights(dtype);
        return fmt::format("linear({}, {}, {})", x.name, weight,
                           draft_.add_parameter(dtype, {width}));
      }
    }
  }

  std::string generated(const Value& x) {
    if (random_.one_in(3)) {
      return fmt::format("{0} * random_uniform({1}, {0}.shape)", x.name,
                         draft_.add_parameter("i64", {}));
    }
    return fmt::format("{0} + arange({0}.shape[-1]) % 5", x.name);
  }

  std::string guess() {
    const bool is_tangled = style_ == Style::tangled;
    const Value x = random_.one_in(is_tangled ? 2 : 4) ? random_.pick(values()) : values().back();
    if (is_tangled && random_.one_in(2)) {
      return fmt::format("{} + {}", values().back().name, random_.pick(values()).name);
    }
    const std::int64_t roll = random_.between(0, x.rank() == 0 ? 35 : 107);
    if (roll < 36) {
      return roll < 10 && !x.is_inexact ? discontinuous(x) : continuous(x);
    }
    const auto axis =
        static_cast<int>(random_.one_in(3) ? x.rank() - 1 : random_.between(0, x.rank() - 1));
    if (roll < 58) {
      return view(x, axis);
    }
    if (roll < 66) {
      return join(x, axis);
    }
    if (roll < 82) {
      return reduction(x, axis);
    }
    if (roll < 91) {
      return along_axis(x, axis);
    }
    if (roll < 98) {
      return indexing(x, axis);
    }
    return roll < 100 ? generated(x) : product(x);
  }

  std::vector<Dimensions> choose_sizes(const ir::Graph& graph) {
    std::vector<Dimensions> choices = {draft_.dimensions()};
    const std::size_t wanted = style_ == Style::large ? 1 : 3;
    for (int attempt = 0; attempt < 8 && choices.size() < wanted; ++attempt) {
      Dimensions other = draft_.dimensions();
      for (auto& [name, size] : other) {
        const std::int64_t unrelated = any_size();
        size = random_.pick({size, size + 1, size + 16, size * 2, size / 2, unrelated});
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
        .any_size = random_.one_in(8)};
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
  Values data_ = random_.pick({Values::whole, Values::whole, Values::whole, Values::ordinary,
                               Values::ordinary, Values::wide});
  Style style_;
  Limits limits_ = limits_of(style_);
  ProgramDraft draft_{2 * limits_.elements, data_};
};

}  // namespace

RandomProgram random_program(std::uint64_t seed, Style style) {
  return Generator(seed, style).generate();
}

}  // namespace kiln::test
