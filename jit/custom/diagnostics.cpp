#include "jit/custom/diagnostics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "jit/custom/declarations.hpp"

namespace kiln::custom {
namespace {

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
    lines.back().remove_suffix(lines.back().ends_with('\r') ? 1 : 0);
  }
  return lines;
}

struct Diagnostic {
  std::string label;
  int line = 0;
  int column = 0;  ///< 0 if the compiler gave none.
  std::string_view text;
};

int take_number(std::string_view& rest) {
  int number = 0;
  rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr -
                     rest.data());
  return number;
}

/// NVRTC's `label(12): text`, or the others' `label:12:5: text`.
std::optional<Diagnostic> read_diagnostic(std::string_view line, const Source& source) {
  for (const auto& [label, path] : source.paths) {
    if (!line.starts_with(label + "(") && !line.starts_with(label + ":")) {
      continue;
    }
    std::string_view rest = line.substr(label.size() + 1);
    Diagnostic diagnostic = {.label = label, .line = take_number(rest)};
    if (diagnostic.line > 0 && !rest.empty()) {
      rest.remove_prefix(1);
      diagnostic.column = take_number(rest);
      diagnostic.text = rest.substr(std::min(rest.find_first_not_of(": "), rest.size()));
      return diagnostic;
    }
  }
  return std::nullopt;
}

std::string_view source_line(const Diagnostic& diagnostic, const Source& source) {
  const std::string heading = fmt::format("#line 1 \"{}\"\n", diagnostic.label);
  std::string_view text = source.text;
  for (const detail::SourceFile& header : source.headers) {
    text = header.text.starts_with(heading) ? header.text : text;
  }
  const std::vector<std::string_view> lines = split_lines(text);
  return std::cmp_less(diagnostic.line, lines.size()) ? lines[diagnostic.line] : "";
}

/// NVRTC gives no column, but shows the line with a caret under it.
int column_of_caret(std::string_view shown, std::string_view caret, std::string_view original) {
  const std::size_t indent = shown.find_first_not_of(" \t");
  const std::size_t mark = caret.find_first_not_of(" \t");
  if (indent > mark || mark == std::string_view::npos || caret.substr(mark) != "^") {
    return 0;
  }
  const std::size_t start = original.find(shown.substr(indent));
  return start == std::string_view::npos ? 0 : static_cast<int>(start + mark - indent + 1);
}

bool is_error(std::string_view text) {
  return text.starts_with("error") || text.starts_with("fatal error") ||
         text.starts_with("catastrophic error");
}

std::string place_of(const Diagnostic& diagnostic, const Source& source) {
  return fmt::format("{}:{}{}", source.paths.at(diagnostic.label), diagnostic.line,
                     diagnostic.column > 0 ? fmt::format(":{}", diagnostic.column) : "");
}

std::string headline(const Diagnostic& error, const Source& source) {
  std::string text = fmt::format("{}: {}\n", place_of(error, source), error.text);
  const std::string_view line = source_line(error, source);
  if (!line.empty() && line.find("\"kiln-header-") == std::string_view::npos) {
    text += fmt::format("  {}\n", line);
    if (error.column > 0) {
      std::string before(line.substr(0, error.column - 1));
      std::ranges::replace_if(before, [](char letter) { return letter != '\t'; }, ' ');
      text += fmt::format("  {}^\n", before);
    }
  }
  return text;
}

/// An error in a template that the kernel uses leads back to its name too.
bool blames_name(std::string_view message) {
  const auto says = [&](std::string_view words) {
    return message.find(words) != std::string::npos;
  };
  return says(kNameLabel) && !says("required from") && !says("instantiation of");
}

std::string advice_on_name(const Source& source) {
  std::vector<std::string> names;
  for (const Definition& kernel : find_kernels(source.text)) {
    names.push_back(kernel.name + (kernel.is_template ? "<...>" : ""));
  }
  return fmt::format("{}: '{}' does not name one kernel{}{}\n", source.path, source.name,
                     names.empty() ? "" : "; the source defines ", fmt::join(names, ", "));
}

}  // namespace

std::string explain_failure(std::string_view message, const Source& source) {
  const std::vector<std::string_view> lines = split_lines(message);
  std::string lead;
  std::string log;
  for (std::size_t number = 0; number < lines.size(); ++number) {
    const std::string_view line = lines[number];
    std::optional<Diagnostic> diagnostic = read_diagnostic(line, source);
    if (!diagnostic) {
      log.append(line).append("\n");
      continue;
    }
    if (diagnostic->column == 0 && number + 2 < lines.size()) {
      diagnostic->column =
          column_of_caret(lines[number + 1], lines[number + 2], source_line(*diagnostic, source));
    }
    if (lead.empty() && is_error(diagnostic->text)) {
      lead = headline(*diagnostic, source);
    }
    log += fmt::format("{}: {}\n", place_of(*diagnostic, source), diagnostic->text);
  }
  if (lead.empty() && blames_name(message)) {
    lead = advice_on_name(source);
  }
  log.erase(log.find_last_not_of('\n') + 1);
  return lead + log;
}

}  // namespace kiln::custom
