#include "base/error.hpp"

namespace kiln {

void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void internal_error(std::string_view what, std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  fail(ErrorKind::internal, "internal error in Kiln ({}:{}): {}", file, where.line(), what);
}

}  // namespace kiln
