#include "tools/command/words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "base/parse_number.hpp"
#include "tools/command/outputs.hpp"

namespace kiln::command {
namespace {

std::map<std::string, std::string> split_assignments(const std::vector<std::string>& words,
                                                     std::string_view form) {
  std::map<std::string, std::string> assignments;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == word.size()) {
      throw UsageError(fmt::format("expected {}, but found '{}'", form, word));
    }
    if (!assignments.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
      throw UsageError(fmt::format("'{}' is given twice", word.substr(0, equals)));
    }
  }
  return assignments;
}

template <class Number>
Number counting_number(const std::string& text, std::string_view what) {
  const std::optional<Number> number = parse_number<Number>(text);
  if (!number || text.starts_with('-')) {
    throw UsageError(
        fmt::format("expected {} to be a whole number, 0 or more, but found '{}'", what, text));
  }
  return *number;
}

void check_outputs(const std::vector<std::string>& outputs) {
  for (const std::string& output : outputs) {
    if (!is_npy(output) && !is_safetensors(output)) {
      throw UsageError(fmt::format("-o {}: the name must end in .npy or .safetensors", output));
    }
    if (is_safetensors(output) && outputs.size() > 1) {
      throw UsageError(fmt::format("-o {} takes every result, so it must be the only -o", output));
    }
    if (std::ranges::count(outputs, output) > 1) {
      throw UsageError(fmt::format("-o {} is given twice", output));
    }
  }
}

// In `--target sm_80 sm_90a`, CLI11 takes the second for a file.
bool is_further_target(const std::string& word) {
  std::error_code ignored;
  const auto starts = [&](const char* prefix) { return word.starts_with(prefix); };
  return word.find('.') == std::string::npos && !std::filesystem::exists(word, ignored) &&
         std::ranges::any_of(std::array{"sm_", "gfx", "cpu", "emu:"}, starts);
}

void read_compile_words(const Words& words, Options::Compile& compile) {
  std::ranges::copy_if(compile.files, std::back_inserter(compile.targets), is_further_target);
  std::erase_if(compile.files, is_further_target);
  const auto is_record = [](const std::string& file) { return file.ends_with(".kuse"); };
  if (compile.targets.empty() && std::ranges::none_of(compile.files, is_record)) {
    throw UsageError("--target is required");
  }
  for (const auto& [name, range] : split_assignments(words.ranges, "--dim NAME=MIN..MAX")) {
    const std::size_t dots = range.find("..");
    const std::string what = fmt::format("each end of --dim {}=MIN..MAX", name);
    const auto min = counting_number<std::int64_t>(range.substr(0, dots), what);
    const auto max = dots == std::string::npos
                         ? min
                         : counting_number<std::int64_t>(range.substr(dots + 2), what);
    if (min > max) {
      throw UsageError(fmt::format("--dim {}={}: the range is empty", name, range));
    }
    compile.ranges[name] = {min, max};
  }
  for (const auto& [result, argument] :
       split_assignments(words.in_place, "--in-place RESULT=ARGUMENT")) {
    compile.in_place.emplace_back(counting_number<int>(result, "--in-place's result"),
                                  counting_number<int>(argument, "--in-place's argument"));
  }
}

}  // namespace

void read_words(const Words& words, Request& request) {
  Options& options = request.options;
  options.values = split_assignments(words.values, "NAME=X.npy or NAME=NUMBER");
  for (const auto& [name, size] : split_assignments(words.dimensions, "--dim NAME=SIZE")) {
    options.dimensions[name] = counting_number<std::int64_t>(size, "--dim " + name);
  }
  options.seed = counting_number<std::uint64_t>(words.seed, "--seed");
  if (words.candidates) {
    options.candidates = parse_number<int>(*words.candidates);
    if (options.candidates.value_or(0) < 1) {
      throw UsageError(
          fmt::format("expected --candidates to be a whole number, 1 or more, but found '{}'",
                      *words.candidates));
    }
  }
  check_outputs(options.outputs);
  if (request.subcommand == "compile") {
    read_compile_words(words, options.compile);
  }
}

}  // namespace kiln::command
