#include "base/http.hpp"

#include <array>

#include "base/library.hpp"

namespace kiln::http {
namespace {

Library open_http_part() {
  const std::array<std::string, 1> names = {"libkiln_http.so"};
  const std::array<std::string, 3> folders = {own_folder(), own_folder() + "/../lib", ""};
  return Library::open("Kiln's HTTP part (libkiln_http, which needs cpp-httplib)",
                       Library::candidates(names, folders));
}

}  // namespace

const Part& part() {
  static const Part& loaded = *open_http_part().get<const Part>("kiln_http_part_1");
  return loaded;
}

}  // namespace kiln::http
