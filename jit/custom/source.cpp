#include "jit/custom/source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/error.hpp"
#include "base/files.hpp"
#include "jit/custom/declarations.hpp"
#include "jit/custom/includes.hpp"
#include "jit/custom/tokens.hpp"

namespace kiln::custom {
namespace {

/// Refuses what would not stay within its line of generated source.
void require_one_line(std::string_view what, std::string_view text) {
  if (text.find_first_of(std::string_view("\n\r\0", 3)) != std::string_view::npos ||
      text.ends_with('\\')) {
    fail(ErrorKind::argument, "{} must be one line of text, and '{}' is not", what, text);
  }
}

void require_name(std::string_view what, std::string_view name) {
  for (std::string_view rest = name;;) {
    const std::size_t end = rest.find("::");
    if (!Token{rest.substr(0, end)}.is_name()) {
      fail(ErrorKind::argument, "{} must be a C++ name, and '{}' is not", what, name);
    }
    if (end == std::string_view::npos) {
      return;
    }
    rest.remove_prefix(end + 2);
  }
}

std::string define_lines(const std::map<std::string, std::string>& defines) {
  std::string lines;
  for (const auto& [macro, value] : defines) {
    require_one_line("a macro's name", macro);
    require_name("a macro's name", std::string_view(macro).substr(0, macro.find('(')));
    require_one_line(fmt::format("the value of macro {}", macro), value);
    lines += fmt::format("#define {} {}\n", macro, value);
  }
  return lines;
}

/// Follows includes, and gives each header that it finds a name of its own.
class Gatherer {
 public:
  Gatherer(const KernelOptions& options, Source& source) : options_(options), source_(source) {}

  void gather(std::string_view text, const std::filesystem::path& file) {
    const std::string name = file.empty() ? options_.file_name : file.filename().string();
    source_.text = rewrite({.origin = file.empty() ? Origin::memory : Origin::disk,
                            .name = name,
                            .path = file.empty() ? name : file.string(),
                            .text = std::string(text)});
    for (; !pending_.empty(); pending_.pop_front()) {
      std::string rewritten = rewrite(pending_.front());
      source_.headers.push_back({header_id(source_.headers.size()), std::move(rewritten)});
    }
  }

 private:
  enum class Origin : std::uint8_t { memory, disk, supplied };

  struct File {
    Origin origin;
    std::string name;  ///< As it was first included.
    std::string path;
    std::string text;
  };

  static std::string header_id(std::size_t number) { return fmt::format("kiln-header-{}", number); }

  std::string rewrite(const File& file) {
    std::string_view text = file.text;
    if (text.find('\0') != std::string_view::npos) {
      fail(ErrorKind::syntax, "{}: this is not source text: it has a zero byte", file.path);
    }
    if (text.starts_with("\xef\xbb\xbf")) {
      text.remove_prefix(3);
    }
    std::vector<Replacement> replacements;
    for (const std::string_view written : find_includes(text)) {
      const auto macro = options_.defines.find(std::string(written));
      const std::string_view operand = macro == options_.defines.end() ? written : macro->second;
      if (const std::optional<std::string_view> name = header_name(operand)) {
        replacements.push_back(
            {written, resolve(std::string(*name), operand.starts_with('"'), file)});
      }
    }
    // The last line may end in a backslash.
    return fmt::format("#line 1 \"{}\"\n{}\n\n", label(file),
                       replace_parts(text, std::move(replacements)));
  }

  /// The operand that the compiler is to see.
  std::string resolve(const std::string& name, bool quoted, const File& from) {
    if (from.origin != Origin::supplied) {
      if (std::optional<File> file = locate(name, quoted, from)) {
        return fmt::format("\"{}\"", header_id(number_of(*std::move(file))));
      }
    }
    if (std::ranges::find(source_.outside, name) == source_.outside.end()) {
      source_.outside.push_back(name);
    }
    // In brackets, so that no compiler finds it in the current folder, outside the cache's key.
    return fmt::format("<{}>", name);
  }

  /// The text is left for `number_of` to read.
  std::optional<File> locate(const std::string& name, bool quoted, const File& from) const {
    const std::filesystem::path beside = std::filesystem::path(from.path).parent_path();
    if (quoted && from.origin == Origin::memory) {
      const std::string sibling = (beside / name).lexically_normal();
      if (options_.headers.contains(sibling)) {
        return File{Origin::memory, sibling, sibling, {}};
      }
    }
    if (options_.headers.contains(name)) {
      return File{Origin::memory, name, name, {}};
    }
    std::vector<std::filesystem::path> folders = options_.include_folders;
    if (quoted && from.origin == Origin::disk) {
      folders.insert(folders.begin(), beside);
    }
    if (const std::optional<std::filesystem::path> path = find_header(name, folders)) {
      return File{Origin::disk, name, *path, {}};
    }
    if (std::optional<std::string> text = supplied_header(name)) {
      return File{Origin::supplied, name, name, *std::move(text)};
    }
    return std::nullopt;
  }

  std::size_t number_of(File file) {
    std::error_code ignored;
    const std::string identity = file.origin == Origin::disk
                                     ? std::filesystem::canonical(file.path, ignored).string()
                                     : file.path;
    const auto [place, is_new] = numbers_.try_emplace({file.origin, identity}, numbers_.size());
    if (is_new) {
      if (file.origin != Origin::supplied) {
        file.text = file.origin == Origin::disk ? read_file(file.path, kMaxSourceBytes)
                                                : options_.headers.at(file.path);
      }
      pending_.push_back(std::move(file));
    }
    return place->second;
  }

  /// What the compiler calls the file: unique, safe in a string literal, and with no folder that
  /// the source did not spell.
  std::string label(const File& file) {
    std::string name = file.name;
    std::ranges::replace_if(
        name,
        [](char letter) { return letter < ' ' || letter > '~' || letter == '"' || letter == '\\'; },
        '_');
    while (name.empty() || !source_.paths.try_emplace(name, file.path).second) {
      name += '~';
    }
    return name;
  }

  const KernelOptions& options_;
  Source& source_;
  std::deque<File> pending_;
  std::map<std::pair<Origin, std::string>, std::size_t> numbers_;
};

std::vector<std::string> distinct_names(const std::vector<Definition>& kernels) {
  std::vector<std::string> names;
  for (const Definition& kernel : kernels) {
    if (std::ranges::find(names, kernel.name) == names.end()) {
      names.push_back(kernel.name);
    }
  }
  return names;
}

std::string only_kernel(const Source& source) {
  const std::vector<std::string> names = distinct_names(find_kernels(source.text));
  if (names.empty()) {
    fail(ErrorKind::argument,
         "{}: no __global__ function was found; if a macro or a header "
         "defines one, give its name",
         source.path);
  }
  if (names.size() > 1) {
    fail(ErrorKind::argument, "{}: there are {} kernels, so name one: {}", source.path,
         names.size(), fmt::join(names, ", "));
  }
  return names.front();
}

}  // namespace

cache::Key Source::fingerprint() const {
  const std::string counts =
      fmt::format("{} {} {} {:d}{:d}{:d}{:d}", headers.size(), variables.size(), fast_math,
                  checks.bounds, checks.overflow, checks.assertions, checks.printing);
  std::vector<std::string_view> parts = {counts, name, text, defines};
  parts.insert(parts.end(), variables.begin(), variables.end());
  for (const detail::SourceFile& header : headers) {
    parts.push_back(header.text);
  }
  return cache::Key::of(parts);
}

Source gather_source(std::string_view text, const std::filesystem::path& file,
                     const KernelOptions& options) {
  for (const std::string& variable : options.variables) {
    require_name("a variable's name", variable);
  }
  Source source = {.defines = define_lines(options.defines),
                   .variables = options.variables,
                   .fast_math = options.fast_math,
                   .checks = options.checks,
                   .path = file.empty() ? options.file_name : file.string()};
  Gatherer(options, source).gather(text, file);
  return source;
}

Source read_source(const std::filesystem::path& file, const KernelOptions& options) {
  return gather_source(read_file(file, kMaxSourceBytes), file, options);
}

Source with_checks(Source source, const Checks& checks) {
  source.checks.bounds |= checks.bounds;
  source.checks.overflow |= checks.overflow;
  source.checks.assertions |= checks.assertions;
  source.checks.printing |= checks.printing;
  return source;
}

std::vector<std::string> plain_kernels(const Source& source) {
  std::vector<Definition> kernels = find_kernels(source.text);
  std::erase_if(kernels, [](const Definition& kernel) { return kernel.is_template; });
  return distinct_names(kernels);
}

Source choose_kernel(Source source, std::string_view name,
                     const std::vector<std::string>& template_arguments) {
  source.name = name.empty() ? only_kernel(source) : name;
  const std::string plain = source.name.substr(0, source.name.find('<'));
  require_name("a kernel's name", plain);
  if (!template_arguments.empty()) {
    if (plain != source.name) {
      fail(ErrorKind::argument, "kernel {} is given template arguments twice", source.name);
    }
    source.name += fmt::format("<{}>", fmt::join(template_arguments, ", "));
  }
  require_one_line("a kernel's name, with its template arguments,", source.name);

  std::vector<Definition> definitions = find_kernels(source.text);
  for (const detail::SourceFile& header : source.headers) {
    std::ranges::move(find_kernels(header.text), std::back_inserter(definitions));
  }
  std::erase_if(definitions, [&](const Definition& kernel) { return kernel.name != plain; });
  // With more than one, only the preprocessor knows which counts.
  if (!definitions.empty()) {
    const Definition& first = definitions.front();
    if (std::ranges::all_of(definitions, [&](const Definition& other) {
          return other.parameter_names == first.parameter_names;
        })) {
      source.parameter_names = first.parameter_names;
    }
    source.has_launch_bounds = std::ranges::none_of(
        definitions, [](const Definition& kernel) { return kernel.launch_bounds.empty(); });
  }
  return source;
}

}  // namespace kiln::custom
