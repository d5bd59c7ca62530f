// What program text means, found with the parser and the interpreter alone.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "ir/graph.hpp"

namespace kiln::test {

/// Pairs of a piece of text and what is expected of it.
using Cases = std::initializer_list<std::pair<std::string_view, std::string_view>>;

/// The graph of `text`, as the file "test.kiln".
ir::Graph parsed(std::string_view text, std::string_view function = {});

/// The message of the error that `action` throws, which must not be an internal one.
std::string error_of(const std::function<void()>& action);
std::string error_of_text(std::string_view text);

/// The results of a program that has no inputs, such as "i64[2] 3 4; f32[] 0.5".
std::string results_of(std::string_view text);

/// Asserts the types of each expression of `parameters`, such as "f32[N], i64[N]", and that its
/// graph is printed as text that parses back to the same graph.
void check_types(std::string_view parameters, Cases cases);

/// Asserts `results_of` each expression.
void check_values(Cases cases);

/// Asserts that each expression of `parameters` is refused with a message that holds the words.
void check_errors(std::string_view parameters, Cases cases);

void check_round_trip(const ir::Graph& graph);

}  // namespace kiln::test
