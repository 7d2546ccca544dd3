#pragma once

#include <optional>

#include "seawall/base/address.hpp"
#include "seawall/wire/request_head.hpp"

namespace seawall::wire {

// One entry of X-Forwarded-For, with or without brackets and a port.
std::optional<Address> forwarded_address(std::string_view entry);

// The rightmost X-Forwarded-For address that `is_trusted` does not vouch for. Whatever stands left of it is
// the client's own claim. Nothing if all are trusted, or if that entry is no address.
template <typename IsTrusted>
std::optional<Address> forwarded_client(const RequestHead& head, IsTrusted is_trusted) {
  std::optional<Address> client;
  head.for_each_header("x-forwarded-for", [&](std::string_view entries) {
    while (!entries.empty()) {
      const std::size_t comma = entries.rfind(',');
      const std::string_view entry = trim(entries.substr(comma + 1));
      entries = entries.substr(0, comma == std::string_view::npos ? 0 : comma);
      const std::optional<Address> address = forwarded_address(entry);
      if (entry.empty() || (address && is_trusted(*address))) continue;
      client = address;
      return;
    }
  });
  return client;
}

}  // namespace seawall::wire
