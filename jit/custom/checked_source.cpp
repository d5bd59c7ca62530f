#include "jit/custom/checked_source.hpp"

#include "base/error.hpp"
#include "base/fault.hpp"
#include "jit/custom/tokens.hpp"

namespace kiln::custom {
namespace {

constexpr std::string_view kRecordParameter = "::kiln::detail::FaultChannel* kiln_fault_record";

bool takes_attribute_arguments(const Token& token) {
  return token == "alignas" || token == "noexcept" || token == "decltype" ||
         (token.text.starts_with("__") && token.text.ends_with("__"));
}

/// Rewrites the declaration or definition whose `__global__` is at `keyword`. In a macro that holds
/// only the head of one, there is no body to add to, and so it is left alone.
void add_record_parameter(const std::vector<Token>& tokens, std::size_t keyword,
                          std::vector<Replacement>& replacements) {
  const bool in_macro = tokens[keyword].in_directive;
  std::size_t open = 0;
  std::size_t place = keyword + 1;
  for (; place < tokens.size() && tokens[place] != "{" && tokens[place] != ";"; ++place) {
    const bool starts_directive = tokens[place] == "#" && tokens[place - 1] != "#" &&
                                  place + 1 < tokens.size() && tokens[place + 1] != "#";
    if (in_macro && (!tokens[place].in_directive || starts_directive)) {
      return;
    }
    if (tokens[place] == "(") {
      const bool is_other = tokens[place].in_directive != in_macro;
      open = is_other || takes_attribute_arguments(tokens[place - 1]) ? open : place;
      place = closing_bracket(tokens, place);
    }
  }
  if (open == 0 || place >= tokens.size() || tokens[place].in_directive != in_macro) {
    return;
  }
  const bool says_void = tokens[open + 1] == "void" && tokens[open + 2] == ")";
  if (says_void) {
    replacements.push_back({tokens[open + 1].text, ""});
  }
  const bool is_alone = says_void || tokens[open + 1] == ")";
  replacements.push_back(
      {tokens[open].text, fmt::format("({}{}", kRecordParameter, is_alone ? "" : ", ")});
  if (tokens[place] == "{") {
    replacements.push_back(
        {tokens[place].text, "{ ::kiln::detail::begin_checks(kiln_fault_record);"});
  }
}

}  // namespace

std::string adapt_for_checks(std::string_view source) {
  const std::vector<Token> tokens = tokenize(source);
  std::vector<Replacement> replacements;
  for (std::size_t place = 0; place < tokens.size(); ++place) {
    if (tokens[place] == "__global__") {
      add_record_parameter(tokens, place, replacements);
    }
  }
  return replace_parts(source, std::move(replacements));
}

void hide_fault_record(Image& image) {
  if (image.parameters.empty() || image.parameters[0].kind != KernelParameter::Kind::pointer ||
      image.parameters[0].element_bytes != sizeof(FaultRecord)) {
    fail(ErrorKind::compile,
         "kernel {} can't be checked: its `__global__`, its parameters and its opening brace must "
         "be written together, in your source or in one macro",
         image.name);
  }
  image.parameters.erase(image.parameters.begin());
  image.takes_fault_record = true;
}

}  // namespace kiln::custom
