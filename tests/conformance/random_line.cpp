#include "tests/conformance/random_line.hpp"

#include <fmt/ranges.h>

#include <array>
#include <numeric>

namespace kiln::test {
namespace {

using Value = ProgramDraft::Value;

std::string copies_of(std::string_view text, int count) {
  return fmt::format("{}", fmt::join(std::vector(count, text), ""));
}

// A call's arguments are evaluated in any order, so no call here makes two random choices.
class Guesser {
 public:
  Guesser(ProgramDraft& draft, Random& random, Style style)
      : draft_(draft), random_(random), style_(style) {}

  std::string guess() {
    const bool is_tangled = style_ == Style::tangled;
    const Value x = random_.one_in(is_tangled ? 2 : 4) ? random_.pick(values()) : values().back();
    if (is_tangled && random_.one_in(2)) {
      return fmt::format("{} + {}", values().back().name, random_.pick(values()).name);
    }
    const std::int64_t roll = random_.between(0, x.rank() == 0 ? 35 : 122);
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
    if (roll < 100) {
      return roll < 98 ? indexing(x, axis) : generated(x);
    }
    if (roll < 115) {
      return roll < 112 ? idiom(x, axis) : with_new_dimension(x, axis);
    }
    return product(x);
  }

 private:
  const std::vector<Value>& values() const { return draft_.values(); }

  /// `size` as a parameter's type may give it, or else 1.
  std::string declared(const ir::Index& size) const {
    return size.constant() || draft_.dimensions().contains(size.to_string()) ? size.to_string()
                                                                             : "1";
  }

  /// A new argument that broadcasts to the shape of `x`.
  std::string parameter_like(const Value& x, std::string_view dtype) {
    std::vector<std::string> sizes;
    const bool shrinks = random_.one_in(2);
    for (const ir::Index& size :
         std::span(x.node->shape).subspan(shrinks ? random_.between(0, x.rank()) : 0)) {
      sizes.push_back(shrinks && random_.one_in(4) ? "1" : declared(size));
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
    return parameter_like(x, random_.one_in(4) ? any_dtype(random_) : dtype_name(x.node->dtype));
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
      return fmt::format("astype({}, {})", x.name, any_dtype(random_));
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
    return fmt::format("{}[{}{}]", x.name, copies_of(":, ", axis),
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
        return fmt::format("concatenate([{}], axis={})", copies_of(piece, random_.pick({3, 5, 40})),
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
      const std::string indices =
          draft_.add_parameter(dtype, {std::to_string(any_size(random_, style_))});
      return fmt::format("take({0}, {1} % (2 * {2}) - {2}, axis={3})", x.name, indices, size, axis);
    }
    if (kind == 1) {
      const std::string update = subscript(x, axis);
      return fmt::format("update_slice({}, {} * 2, ({}{} % 2,))", x.name, update,
                         copies_of("0, ", axis), draft_.add_parameter(dtype, {}));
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
    const std::string_view dtype =
        random_.one_in(6) ? any_dtype(random_) : dtype_name(x.node->dtype);
    const std::string depth = declared(x.node->shape.back());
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

  /// Bounds that are computed from sizes, values that are made from nothing, and positions that
  /// come out of a reduction, a scan or a gather.
  std::string idiom(const Value& x, int axis) {
    constexpr std::array kOfAnyValue = {
        "{x}[{skip}:{n} // 2] * {x}[{skip}{n} - {n} // 2:]",
        "concatenate([{x}[{skip}{n} // 2:], -{x}[{skip}:{n} // 2]], axis={axis})",
        "concatenate([max({x}, axis={axis}, keepdims=True), {x}], axis={axis})",
        "pad({x}, ({n} % 3, 2), constant_values=max({x}))",
        "flip(cumsum(flip({x}, axis={axis}), axis={axis}), axis={axis})",
        "cumsum({x}, axis={axis})[{skip}-1]",
        "cumsum({x})",
        "cumsum({x}, axis={axis}) - sum({x}, axis={axis}, keepdims=True)",
        "{x} + cumsum(ones({x}.shape, i32), axis={axis})",
        "{x} * sum(ones({x}.shape, i32), axis={axis}, keepdims=True)",
        "{x} + sum({y}) * {n}",
        "{x} + max({y}, axis=-1)",
        "{x} - max({x}, axis={axis})",
        "sum({x}[..., None] * {y}, axis={axis})",
        "max({x}[..., :, None] - {x}[..., None, :], axis={axis})",
        "where(arange({x}.shape[-1]) <= arange({x}.shape[-2])[:, None], {x}, 0)",
        "{x} + {x}.T",
        "take({x}, arange({n}) * 3 % {n}, axis={axis})",
        "take({x}, arange(12) % {n})",
        "update_slice({x}, {y}, (0,))",
        "update_slice({x}, min({x}, axis={axis}, keepdims=True), ({zeros}{n} // 2,))",
        "update_slice({x}, {x}[{skip}::-1], (0,))",
    };
    constexpr std::array kOfExactValues = {
        "take_along_axis({x}, cumsum({x} > 0, axis={axis}) % {n}, axis={axis})",
        "take_along_axis({x}, argmin({x}, axis={axis}, keepdims=True), axis={axis})",
        "{x} - take_along_axis({x} * 2, argmax({x}, axis={axis}, keepdims=True), axis={axis})",
        "take({y}, astype({x}, i32) % {y}.shape[0], axis=0)",
        "take({x}, take(astype({x}, i64), astype({x}, i32) % {n}) % {n})",
        "scatter_add(zeros({x}.shape, i32), {axis}, cumsum({x} > 0, axis={axis}) % {n}, 1)",
        "update_slice({x}, {x}[{skip}:1] + 1, ({zeros}argmax({x}) % {n},))",
        "cumprod(sign({x}), axis={axis})",
    };
    const char* pattern = x.is_inexact || !random_.one_in(3) ? random_.pick(kOfAnyValue)
                                                             : random_.pick(kOfExactValues);
    return fmt::format(
        fmt::runtime(pattern), fmt::arg("x", x.name), fmt::arg("y", random_.pick(values()).name),
        fmt::arg("axis", axis), fmt::arg("n", fmt::format("{}.shape[{}]", x.name, axis)),
        fmt::arg("skip", copies_of(":, ", axis)), fmt::arg("zeros", copies_of("0, ", axis)));
  }

  /// Joins `x` to a new argument whose size along `axis` has a name of its own.
  std::string with_new_dimension(const Value& x, int axis) {
    std::vector<std::string> sizes;
    std::ranges::transform(x.node->shape, std::back_inserter(sizes),
                           [&](const ir::Index& size) { return declared(size); });
    sizes[axis] = draft_.add_dimension(any_size(random_, style_));
    const char* pattern =
        random_.pick({"concatenate([{0}, {1}], axis={2})", "concatenate([{1}, {0}, {1}], axis={2})",
                      "update_slice({0}, {1}, (0,))", "{0} * sum({1}, axis={2}, keepdims=True)"});
    return fmt::format(fmt::runtime(pattern), x.name,
                       draft_.add_parameter(dtype_name(x.node->dtype), sizes), axis);
  }

  ProgramDraft& draft_;
  Random& random_;
  Style style_;
};

}  // namespace

std::string_view any_dtype(Random& random) {
  return random.one_in(5)
             ? dtype_name(static_cast<DType>(random.between(0, kDTypeCount - 2)))
             : dtype_name(random.pick({f32, f32, f32, bf16, bf16, f16, f64, i32, i64, u8}));
}

std::int64_t any_size(Random& random, Style style) {
  if (random.one_in(40)) {
    return 0;
  }
  if (style == Style::tangled) {
    return random.pick({1, 2, 4, 4, 6, 8, 8, 16, 16, 33, 64, 200});
  }
  if (random.one_in(5)) {
    return random.pick({256, 257, 768, 1000, 1024, 2048, 4096, 4097, 20000, 65536, 70001});
  }
  return random.pick({1, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 24, 31, 32, 33, 63, 64, 65, 96, 128});
}

std::string guess_line(ProgramDraft& draft, Random& random, Style style) {
  return Guesser(draft, random, style).guess();
}

}  // namespace kiln::test
