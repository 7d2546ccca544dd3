#pragma once

#include <span>
#include <string>

#include "http/request_head.hpp"

// The order of a request's headers, which tells one HTTP library from another.
namespace seawall::rules {

// The others come and go between one client's requests.
constexpr bool counts_in_header_order(std::string_view name) {
  return !name.empty() && !is_one_of(name, {"cookie", "referer", "content-length"});
}

// `names` are in lower case.
inline bool has_header_order(const http::RequestHead& request, std::span<const std::string> names) {
  std::size_t seen = 0;
  bool agrees = true;
  request.for_each_field([&](std::string_view name, std::string_view /*value*/) {
    if (!counts_in_header_order(name)) return true;
    agrees = seen < names.size() && equals_lower(name, names[seen]);
    ++seen;
    return agrees;
  });
  return agrees && seen == names.size();
}

}  // namespace seawall::rules
