#include "seawall/wire/forwarded_for.hpp"

namespace seawall::wire {

std::optional<Address> forwarded_address(std::string_view entry) {
  if (entry.starts_with('[')) return Address::parse(entry.substr(1, entry.find(']') - 1));
  // An IPv6 address has at least two colons.
  const std::size_t colon = entry.find(':');
  return Address::parse(colon == entry.rfind(':') ? entry.substr(0, colon) : entry);
}

}  // namespace seawall::wire
