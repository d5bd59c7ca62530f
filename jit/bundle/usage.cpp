#include "jit/bundle/usage.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <ranges>
#include <set>
#include <system_error>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "cache/key.hpp"
#include "ir/interpreter/host_array.hpp"
#include "ir/text/printer.hpp"
#include "jit/bundle/encoding.hpp"
#include "jit/bundle/targets.hpp"
#include "jit/variants/sizes.hpp"
#include "kiln/options.hpp"

namespace kiln::bundle {
namespace {

constexpr std::size_t kMaxUsageBytes = std::size_t{1} << 30;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(text, '\n')) {
    lines.emplace_back(line.begin(), line.end());
  }
  return lines;
}

// Each line is one write to the file's end, so any number of processes may share a file.
class UsageFile {
 public:
  void append(const std::string& path, const std::string& line) {
    const std::scoped_lock lock(mutex_);
    const Descriptor file(open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
    if (file.number() < 0) {
      fail(ErrorKind::io, "{}: {}", path, std::generic_category().message(errno));
    }
    const off_t size = lseek(file.number(), 0, SEEK_END);
    if (path != path_ || size == 0) {
      const std::string text = size > 0 ? read_file(path, kMaxUsageBytes) : "";
      path_ = path;
      written_.clear();
      for (const std::string_view known : lines_of(text)) {
        written_.insert(cache::Key::of({&known, 1}));
      }
    }
    const cache::Key key = cache::Key::of(std::array<std::string_view, 1>{line});
    if (written_.contains(key)) {
      return;
    }
    char last = '\n';
    const bool is_torn = size > 0 && pread(file.number(), &last, 1, size - 1) == 1 && last != '\n';
    const std::string text = (is_torn ? "\n" : "") + line + '\n';
    errno = ENOSPC;  // The cause of a short write, which sets none.
    if (write(file.number(), text.data(), text.size()) != std::ssize(text)) {
      fail(ErrorKind::io, "{}: {}", path, std::generic_category().message(errno));
    }
    written_.insert(key);
  }

 private:
  std::mutex mutex_;
  std::string path_;
  std::set<cache::Key> written_;
};

void append_usage(const std::string& path, const Usage& usage) {
  static const Immortal<UsageFile> file;
  try {
    file->append(path, encode(usage));
  } catch (const Error& error) {
    logging::warn_once("record " + path, "can't record usage in {}", error.what());
  }
}

// Program text can't hold a user's own kernel or function, and a bundle has no checked variants.
bool can_record(const ir::Graph& graph, const codegen::LowerOptions& options) {
  const auto is_users = [](const ir::NodePtr& node) {
    return node->is<ir::ScalarCall>() || node->is<ir::CustomCall>();
  };
  return !options.checks.any() &&
         std::ranges::none_of(ir::topological_order(graph.outputs), is_users);
}

}  // namespace

void record_call(const ir::Graph& graph, const codegen::Call& call, const Target& target,
                 const codegen::LowerOptions& options) {
  const std::string path = kiln::options().record.value_or("");
  if (path.empty()) {
    return;
  }
  if (!can_record(graph, options)) {
    logging::warn_once("record custom",
                       "{} leaves out checked functions, and those that hold a "
                       "custom kernel or function, such as {}",
                       path, graph.name);
    return;
  }
  Usage usage = {.target = stored_name(target),
                 .program = ir::print_program(graph),
                 .fast_math = options.fast_math,
                 .fuse = options.fuse};
  for (const codegen::Call::Argument& argument : call.arguments) {
    // A dense call that was made up for some sizes has no strides, or its example's.
    usage.arguments.push_back(
        {argument.shape,
         argument.layout.dense ? ir::dense_strides(argument.shape) : argument.strides,
         argument.layout.aligned, argument.by_value});
  }
  for (const codegen::Call::Result& result : call.results) {
    usage.results.push_back({result.aligned, result.in_place});
  }
  append_usage(path, usage);
}

void record_kernel(const custom::Source& source, const Target& target) {
  const std::string path = options().record.value_or("");
  if (path.empty()) {
    return;
  }
  if (source.checks.any()) {
    logging::warn_once("record checked", "{} leaves out checked kernels, such as {}", path,
                       source.name);
    return;
  }
  append_usage(path, {.target = stored_name(target), .kernel = source});
}

std::vector<Usage> parse_usage(std::string_view text, const std::string& file) {
  std::vector<Usage> calls;
  int number = 0;
  for (const std::string_view line : lines_of(text)) {
    ++number;
    if (line.empty()) {
      continue;
    }
    try {
      calls.push_back(decode<Usage>(line));
      if (calls.back().version != Usage().version) {
        throw Unreadable(fmt::format("it is of version {}", calls.back().version),
                         Unreadable::Cause::newer);
      }
    } catch (const Unreadable& error) {
      if (error.cause() == Unreadable::Cause::newer) {
        fail(ErrorKind::io, "{}:{}: the record needs a newer Kiln: {}", file, number, error.what());
      }
      logging::warn("{}:{}: passing over a damaged line", file, number);
    }
  }
  if (calls.empty()) {
    fail(ErrorKind::io, "{}: the record holds no call", file);
  }
  return calls;
}

codegen::Call call_of(const Usage& usage, const ir::Graph& graph, const std::string& file) {
  const auto require = [&](bool holds) {
    if (!holds) {
      fail(ErrorKind::io, "{}: a call does not fit its program, {}", file, graph.name);
    }
  };
  codegen::Call call;
  for (const Usage::Argument& argument : usage.arguments) {
    require(argument.shape.size() <= kMaxRank && argument.strides.size() == argument.shape.size());
    Layout layout = Layout::of(argument.shape, argument.strides, nullptr);
    layout.aligned = argument.aligned;
    call.arguments.push_back({argument.shape, argument.strides, layout, argument.by_value});
  }
  for (const Family::Result& result : usage.results) {
    call.results.push_back({result.aligned, result.in_place});
  }
  require(detail::is_call_of(graph, call));
  return call;
}

}  // namespace kiln::bundle
