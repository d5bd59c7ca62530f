// Turning programs into kernels, and calling them. Everything here may be used from any thread.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/checks.hpp"
#include "kiln/detail/lambda.hpp"
#include "kiln/device.hpp"
#include "kiln/export.h"
#include "kiln/expr.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

namespace detail {
class FunctionState;
struct JitAccess;
struct Variant;
}  // namespace detail

/// A parameter that takes a braced list, a vector, an array or a span, and copies none of them.
template <class T>
class ListView : public std::span<const T> {
 public:
  ListView() = default;
  ListView(std::initializer_list<T> list) : std::span<const T>(list.begin(), list.size()) {}

  template <class Range>
    requires std::convertible_to<const Range&, std::span<const T>>
  ListView(const Range& range) : std::span<const T>(range) {}
};

/// One argument of a call: a tensor, or a number, which is passed to the kernels by value.
/// A lambda sees a number as a rank-0 bool, i64 or f64. Program text converts it to the declared
/// dtype, and refuses it if it does not fit.
class Argument {
 public:
  Argument(Tensor tensor) : tensor_(std::move(tensor)) {}
  Argument(double value) : dtype_(f64), bits_(std::bit_cast<std::uint64_t>(value)) {}

  template <std::integral Integer>
  Argument(Integer value) : dtype_(i64), bits_(static_cast<std::uint64_t>(value)) {
    if constexpr (std::same_as<Integer, bool>) {
      dtype_ = boolean;
    } else if constexpr (std::unsigned_integral<Integer>) {
      dtype_ = bits_ > std::numeric_limits<std::int64_t>::max() ? u64 : i64;
    }
  }

 private:
  friend struct detail::JitAccess;

  std::optional<Tensor> tensor_;
  DType dtype_ = f64;
  std::uint64_t bits_ = 0;
};

/// What a result will be.
struct TensorType {
  DType dtype = f32;
  Shape shape;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// How a program is compiled and called.
struct JitOptions {
  struct Dynamic {
    int arg = 0;
    int axis = 0;      ///< May be negative.
    std::string name;  ///< An identifier. Axes of one name have one size.
  };

  /// Positions, from 0.
  struct InPlace {
    int result = 0;
    int arg = 0;
  };

  /// The axes of a lambda's arguments whose sizes are passed at run time. Any other size is
  /// compiled in. Program text names its dimensions itself.
  std::vector<Dynamic> dynamic;
  /// The results that `call` writes over an argument, which is dense and of the result's type.
  std::vector<InPlace> in_place;
  /// Where a call that has no tensor and no stream runs. The default is Device::best().
  std::optional<Device> device;
  /// Gives up exact rounding for speed.
  bool fast_math = false;
  /// Off, each operation is a kernel of its own, which helps to find a fault.
  bool fuse = true;
  /// For all of the program's kernels, its custom ones too.
  Checks checks;
};

/// A function made ready for one kind of call: the hot path.
class KILN_API Plan {
 public:
  /// Launches on `stream`, into the caller's dense `results`, and allocates nothing. A result may
  /// be exactly an argument's memory, which updates it in place; any other overlap is refused.
  /// A call of another kind than the one prepared is served too, and compiled for if it is new.
  void run(const Stream& stream, ListView<Argument> arguments, ListView<Tensor> results) const;

 private:
  friend class Function;
  Plan(std::shared_ptr<detail::FunctionState> function,
       std::shared_ptr<const detail::Variant> variant)
      : function_(std::move(function)), variant_(std::move(variant)) {}

  std::shared_ptr<detail::FunctionState> function_;
  std::shared_ptr<const detail::Variant> variant_;
};

/// A program that is compiled for each kind of call that it meets. Copies share what was compiled.
class KILN_API Function {
 public:
  /// The `def` called `name` in `.kiln` text, or the last one.
  static Function parse(std::string_view text, std::string_view name = {},
                        const JitOptions& options = {});
  static Function load(const std::filesystem::path& file, std::string_view name = {},
                       const JitOptions& options = {});

  /// Launches on the device's default stream, or on `stream`, and returns new tensors.
  std::vector<Tensor> call(ListView<Argument> arguments) const;
  std::vector<Tensor> call(const Stream& stream, ListView<Argument> arguments) const;

  /// Launches on `stream`, into the caller's `results`, under the rules of Plan::run.
  void run(const Stream& stream, ListView<Argument> arguments, ListView<Tensor> results) const;

  /// Compiles for calls like this one, and launches nothing.
  Plan prepare(ListView<Argument> arguments) const;

  template <std::convertible_to<Argument>... Arguments>
  Plan prepare(const Arguments&... arguments) const {
    return prepare(ListView<Argument>({Argument(arguments)...}));
  }

  /// What a call would return. It compiles nothing and reads no element.
  std::vector<TensorType> result_types(ListView<Argument> arguments) const;

  /// What a call would launch and why, for people to read. It compiles nothing.
  std::string explain(ListView<Argument> arguments) const;

 private:
  friend struct detail::JitAccess;
  explicit Function(std::shared_ptr<detail::FunctionState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::FunctionState> state_;
};

namespace detail {

/// With no `arity`, the function takes any number of arguments.
KILN_API Function traced_function(TracedBody body, std::optional<int> arity,
                                  const JitOptions& options);

}  // namespace detail

/// A function from a lambda that takes up to 64 Exprs, or one `std::span<const Expr>`, and returns
/// an Expr or a tuple, array or vector of them. The lambda is traced once for each set of dtypes
/// and fixed sizes. A Tensor that it uses is kept, and its elements are read at each call.
template <class Lambda>
auto jit(Lambda lambda, const JitOptions& options = {});

/// A Function whose calls return tensors in the form in which its lambda returns `Results`.
template <class Results>
class Jitted : public Function {
 public:
  template <std::convertible_to<Argument>... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return (*this)(ListView<Argument>({Argument(arguments)...}));
  }

  template <std::convertible_to<Argument>... Arguments>
  auto operator()(const Stream& stream, const Arguments&... arguments) const {
    return detail::pack<Results>(call(stream, {Argument(arguments)...}));
  }

  auto operator()(ListView<Argument> arguments) const {
    return detail::pack<Results>(call(arguments));
  }

 private:
  template <class Lambda>
  friend auto jit(Lambda lambda, const JitOptions& options);

  explicit Jitted(Function function) : Function(std::move(function)) {}
};

template <class Lambda>
auto jit(Lambda lambda, const JitOptions& options) {
  constexpr std::optional<int> kArity = detail::arity_of<Lambda>();
  using Results = std::decay_t<decltype(detail::invoke(lambda, {}))>;
  auto body = [lambda = std::move(lambda)](std::span<const Expr> parameters) mutable {
    return detail::flatten(detail::invoke(lambda, parameters));
  };
  return Jitted<Results>(detail::traced_function(std::move(body), kArity, options));
}

/// Computes expressions that were built from tensors, together, as one fused program. A repeat of
/// the same structure is not compiled again. `dynamic` and `in_place` do not apply.
KILN_API std::vector<Tensor> eval(ListView<Expr> expressions, const JitOptions& options = {});
KILN_API std::vector<Tensor> eval(const Stream& stream, ListView<Expr> expressions,
                                  const JitOptions& options = {});

/// One Tensor for one expression, and an array of them for several.
template <std::convertible_to<Expr>... Exprs>
auto eval(const Exprs&... expressions) {
  using Results =
      std::conditional_t<sizeof...(Exprs) == 1, Expr, std::array<Expr, sizeof...(Exprs)>>;
  return detail::pack<Results>(eval(ListView<Expr>({Expr(expressions)...})));
}

/// What this process has done so far. `compiled` and `cache_hits` count kernel binaries.
struct Statistics {
  std::int64_t launches = 0;
  std::int64_t compiled = 0;
  std::int64_t cache_hits = 0;
  std::int64_t variants = 0;    ///< Kinds of call that a program was specialised for.
  double compiler_seconds = 0;  ///< Spent inside NVRTC, hipRTC, LLVM or the host's compiler.
};

KILN_API Statistics statistics();

}  // namespace kiln
