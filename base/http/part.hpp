#pragma once

#include <httplib.h>

#include "base/http.hpp"

namespace kiln::http {

// The members of Part.
Response send_call(const Call& call);
std::unique_ptr<Listener> open_listener(const std::string& host, int port);

/// A name that is repeated has its values joined by commas.
Headers plain_headers(const httplib::Headers& headers);

}  // namespace kiln::http
