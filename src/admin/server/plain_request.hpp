#pragma once

#include "admin/server/http_server.hpp"

namespace seawall::admin {

// Reads a whole HTTP/1.1 request of the plainest kind into `request`, whose strings keep their memory, and
// returns its size. Returns 0 for all else, such as a part of one, which is then left to Beast.
std::size_t read_plain_request(std::string_view input, HttpRequest& request);

}  // namespace seawall::admin
