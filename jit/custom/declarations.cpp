#include "jit/custom/declarations.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "jit/custom/tokens.hpp"

namespace kiln::custom {
namespace {

using Tokens = std::vector<Token>;

template <std::size_t kCount>
bool is_among(const Token& token, const std::array<std::string_view, kCount>& words) {
  return std::ranges::find(words, token.text) != words.end();
}

bool is_attribute(const Token& token) {
  return token == "alignas" || (token.text.starts_with("__") && token.text.ends_with("__"));
}

/// The last name outside brackets, if a type comes before it.
std::string declared_name(std::span<const Token> parameter) {
  constexpr auto kQualifiers = std::to_array<std::string_view>(
      {"const", "volatile", "struct", "typename", "enum", "__restrict"});
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "void"});
  std::string_view name;
  bool has_type = false;
  for (const Token& token : parameter) {
    if (token == "=") {
      break;
    }
    if (token == ":") {
      has_type = false;
      name = {};
    } else if (token.is_name() && !is_attribute(token) && !is_among(token, kQualifiers)) {
      name = has_type && !is_among(token, kTypes) ? token.text : std::string_view();
      has_type = true;
    }
  }
  return std::string(name);
}

std::vector<std::string> parameter_names(const Tokens& tokens, std::size_t open) {
  std::vector<std::string> names;
  Tokens outside_brackets;
  int angles = 0;
  const std::size_t close = closing_bracket(tokens, open);
  for (std::size_t place = open + 1; place < close; ++place) {
    const Token& token = tokens[place];
    if (token == "(" || token == "[" || token == "{") {
      place = closing_bracket(tokens, place);
    } else if (token == "<" || token == ">") {
      angles += token == "<" ? 1 : -1;
    } else if (angles == 0 && token == ",") {
      names.push_back(declared_name(outside_brackets));
      outside_brackets.clear();
    } else if (angles == 0) {
      outside_brackets.push_back(token);
    }
  }
  if (!outside_brackets.empty()) {
    names.push_back(declared_name(outside_brackets));
  }
  return names;
}

/// `head` is what comes before the brace at `brace`, back to the declaration before it.
std::optional<Definition> read_kernel(const Tokens& tokens, std::size_t head, std::size_t brace) {
  Definition definition = {.opening_brace = tokens[brace].text};
  bool global = false;
  for (std::size_t place = head; place < brace; ++place) {
    const Token& token = tokens[place];
    global = global || token == "__global__";
    definition.is_template = definition.is_template || token == "template";
    if (token != "(" || place == head) {
      continue;
    }
    const Token& before = tokens[place - 1];
    const std::size_t close = std::min(closing_bracket(tokens, place), brace);
    if (before == "__launch_bounds__") {
      definition.launch_bounds = {token.text.begin(), tokens[close].text.begin() + 1};
    } else if (global && before.is_name() && !is_attribute(before) && before != "noexcept") {
      definition.name = before.text;
      definition.parameter_names = parameter_names(tokens, place);
    }
    place = close;
  }
  return definition.name.empty() ? std::nullopt : std::optional(std::move(definition));
}

/// "a::b::" for the head of `namespace a::b`, and nothing for any other.
std::string scope_opened_by(std::span<const Token> head) {
  std::string scope;
  const auto keyword = std::ranges::find(head, "namespace", &Token::text);
  for (auto token = keyword; token != head.end(); ++token) {
    if (token != keyword && token->is_name()) {
      scope.append(token->text).append("::");
    }
  }
  return scope;
}

/// Turns `extern __shared__ T name[];` into a pointer to the launch's dynamic shared memory.
void rewrite_dynamic_shared(const Tokens& tokens, std::size_t keyword,
                            std::vector<Replacement>& replacements) {
  std::vector<Replacement> found = {{tokens[keyword].text, "static"}};
  bool shared = keyword > 0 && tokens[keyword - 1] == "__shared__";
  bool unsized = false;
  if (shared) {
    found.push_back({tokens[keyword - 1].text, ""});
  }
  for (std::size_t place = keyword + 1; place < tokens.size() && tokens[place] != "{"; ++place) {
    const Token& token = tokens[place];
    if (token == "__shared__") {
      shared = true;
      found.push_back({token.text, ""});
    } else if (token == "]" && tokens[place - 1] == "[" && place >= keyword + 3) {
      unsized = true;
      const std::string_view name = tokens[place - 2].text;
      found.push_back({name, "(*const " + std::string(name) + ")"});
      found.push_back({tokens[place - 1].text, ""});
      found.push_back({token.text, ""});
    } else if (token == ";") {
      if (shared && unsized) {
        found.push_back({token.text, " = kiln_emulator::DynamicShared();"});
        replacements.insert(replacements.end(), found.begin(), found.end());
      }
      return;
    }
  }
}

}  // namespace

std::vector<Definition> find_kernels(std::string_view source) {
  Tokens tokens = tokenize(source);
  std::erase_if(tokens, [](const Token& token) { return token.in_directive; });
  std::vector<Definition> kernels;
  std::vector<std::string> scopes = {""};
  std::size_t head = 0;
  for (std::size_t place = 0; place < tokens.size(); ++place) {
    const Token& token = tokens[place];
    if (token == "(") {
      place = closing_bracket(tokens, place);
      continue;
    }
    if (token == "{") {
      if (std::optional<Definition> kernel = read_kernel(tokens, head, place)) {
        kernel->name.insert(0, scopes.back());
        kernels.push_back(*std::move(kernel));
      }
      scopes.push_back(scopes.back() +
                       scope_opened_by(std::span(tokens).subspan(head, place - head)));
    } else if (token == "}" && scopes.size() > 1) {
      scopes.pop_back();
    }
    if (token == "{" || token == "}" || token == ";") {
      head = place + 1;
    }
  }
  return kernels;
}

std::string adapt_for_emulator(std::string_view source) {
  std::vector<Replacement> replacements;
  const Tokens tokens = tokenize(source);
  for (std::size_t place = 0; place < tokens.size(); ++place) {
    if (tokens[place] == "extern") {
      rewrite_dynamic_shared(tokens, place, replacements);
    }
  }
  for (const Definition& kernel : find_kernels(source)) {
    if (kernel.launch_bounds.empty()) {
      continue;
    }
    std::string bounds;
    const char* previous_end = kernel.launch_bounds.data();
    for (const Token& token : tokenize(kernel.launch_bounds)) {
      bounds.append(token.text.data() == previous_end ? "" : " ").append(token.text);
      previous_end = token.text.data() + token.text.size();
    }
    replacements.push_back(
        {kernel.opening_brace, "{ if (kiln_emulator::tell_bound" + bounds + ") return;"});
  }
  return replace_parts(source, std::move(replacements));
}

}  // namespace kiln::custom
