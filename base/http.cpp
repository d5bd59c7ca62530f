#include "base/http.hpp"

#include "base/library.hpp"

namespace kiln::http {

const Part& part() {
  constexpr std::string_view kWhat = "Kiln's HTTP part (libkiln_http, which needs cpp-httplib)";
  static const Part& loaded =
      *Library::open_part(kWhat, "libkiln_http.so").get<const Part>("kiln_http_part_1");
  return loaded;
}

}  // namespace kiln::http
