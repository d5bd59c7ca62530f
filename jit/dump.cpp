#include "jit/dump.hpp"

#include <array>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "cache/key.hpp"

namespace kiln::detail {

void dump(const runtime::Binary& binary, const CompileJob& job) {
  const std::optional<std::string> folder = environment("KILN_DUMP_DIR");
  if (!folder) {
    return;
  }
  const std::string_view code = binary.code.empty() ? binary.portable : binary.code;
  const std::string stem = fmt::format("{}/{}", *folder, cache::Key::of(std::array{code}).hex());
  try {
    make_folders(*folder);
    write_file(stem + ".src", job.source, {.durable = false});
    for (std::size_t each = 0; job.user != nullptr && each < job.user->headers.size(); ++each) {
      write_file(stem + "." + job.user->headers[each].name, job.user->headers[each].text,
                 {.durable = false});
    }
    write_file(stem + ".bin", code, {.durable = false});
  } catch (const Error& error) {
    logging::warn_once("dump " + *folder, "KILN_DUMP_DIR: {}", error.what());
  }
}

}  // namespace kiln::detail
