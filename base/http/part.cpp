#include "base/http/part.hpp"

#include "kiln/export.h"

namespace kiln::http {

Headers plain_headers(const httplib::Headers& headers) {
  Headers plain;
  for (const auto& [name, value] : headers) {
    std::string lower = name;
    for (char& letter : lower) {
      letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    if (const auto [place, is_new] = plain.emplace(lower, value); !is_new) {
      place->second += ", " + value;
    }
  }
  return plain;
}

}  // namespace kiln::http

extern "C" KILN_API const kiln::http::Part kiln_http_part_1 = {.send = kiln::http::send_call,
                                                               .listen = kiln::http::open_listener};
