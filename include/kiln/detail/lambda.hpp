// How `kiln::jit` adapts a lambda's parameters and results. Not part of the API.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/expr.hpp"
#include "kiln/tensor.hpp"

namespace kiln::detail {

inline constexpr int kMaxArity = 64;

/// Builds a program's results from its parameters.
using TracedBody = std::function<std::vector<Expr>(std::span<const Expr>)>;

/// How many Exprs `Lambda` takes; nothing if it takes a span of them.
template <class Lambda, class... Tried>
constexpr std::optional<int> arity_of() {
  if constexpr (std::is_invocable_v<Lambda&, Tried...>) {
    return static_cast<int>(sizeof...(Tried));
  } else if constexpr (sizeof...(Tried) < kMaxArity) {
    return arity_of<Lambda, Tried..., const Expr&>();
  } else {
    static_assert(std::is_invocable_v<Lambda&, std::span<const Expr>>,
                  "kiln::jit needs a lambda that takes Exprs, or one std::span<const Expr>");
    return std::nullopt;
  }
}

template <class Lambda>
auto invoke(Lambda& lambda, std::span<const Expr> parameters) {
  constexpr std::optional<int> kArity = arity_of<Lambda>();
  if constexpr (kArity) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return lambda(parameters[I]...);
    }(std::make_index_sequence<*kArity>());
  } else {
    return lambda(parameters);
  }
}

/// A lambda's results, in order.
template <class Results>
std::vector<Expr> flatten(const Results& results) {
  if constexpr (std::convertible_to<Results, Expr>) {
    return std::vector<Expr>(1, results);
  } else if constexpr (requires { results.begin(); }) {
    return std::vector<Expr>(results.begin(), results.end());
  } else {
    return std::apply([](const auto&... each) { return std::vector<Expr>{each...}; }, results);
  }
}

/// `tensors` in the form of `Results`: one Tensor, or a vector, array or tuple of them.
template <class Results>
auto pack(std::vector<Tensor> tensors) {
  if constexpr (std::convertible_to<Results, Expr>) {
    return std::move(tensors.front());
  } else if constexpr (requires { std::tuple_size<Results>::value; }) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      if constexpr (requires { typename Results::value_type; }) {
        return std::array<Tensor, sizeof...(I)>{std::move(tensors[I])...};
      } else {
        return std::make_tuple(std::move(tensors[I])...);
      }
    }(std::make_index_sequence<std::tuple_size_v<Results>>());
  } else {
    return tensors;
  }
}

}  // namespace kiln::detail
