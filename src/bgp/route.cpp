#include "bgp/route.hpp"

#include <algorithm>
#include <array>

#include "base/bytes.hpp"

namespace seawall::bgp {
namespace {

constexpr std::uint32_t kNoExport = 0xffff'ff01;           // RFC 1997.
constexpr std::uint64_t kDiscardAction = 0x8006ULL << 48;  // A traffic rate of 0: RFC 8955 7.1.
constexpr char kDestinationComponent = 1;                  // RFC 8955 4.2.2.
constexpr char kSourceComponent = 2;

// RFC 4271 4.3.
constexpr unsigned kOptional = 0x80;
constexpr unsigned kTransitive = 0x40;
constexpr unsigned kExtendedLength = 0x10;
enum AttributeType : std::uint8_t {
  kOrigin = 1,
  kCommunities = 8,
  kMpReachNlri = 14,
  kExtendedCommunities = 16
};

std::string big_endian(std::uint64_t value, std::size_t size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(value >> 8 * size);
  return bytes;
}

std::string bytes_of(Address address) {
  return address.is_v4() ? big_endian(address.as_v4(), 4)
                         : big_endian(address.high, 8) + big_endian(address.low, 8);
}

std::string with_length(const std::string& value) {
  return big_endian(value.size(), 1) + value;
}

// In FlowSpec for IPv6, an offset follows the length: RFC 8956 3.1.
bool has_offset(RouteFamily family) {
  return family.is_flowspec && !family.is_v4;
}

std::string encode_prefix(const Prefix& prefix, RouteFamily family) {
  return big_endian(prefix.length(), 1) + std::string(has_offset(family) ? 1 : 0, '\0') +
         bytes_of(prefix.first()).substr(0, (prefix.length() + 7) / 8);
}

bool skip_byte(std::string_view& rest, char expected) {
  if (!rest.starts_with(expected)) return false;
  rest.remove_prefix(1);
  return true;
}

std::optional<Prefix> take_prefix(std::string_view& rest, RouteFamily family) {
  if (rest.empty()) return std::nullopt;
  const unsigned length = as_bytes(rest)[0];
  const std::size_t size = (length + 7) / 8;
  rest.remove_prefix(1);
  if ((has_offset(family) && !skip_byte(rest, 0)) || length > (family.is_v4 ? 32 : 128) || size > rest.size())
    return std::nullopt;
  std::array<std::uint8_t, 16> bytes{};
  std::ranges::copy(as_bytes(rest).first(size), bytes.begin());
  rest.remove_prefix(size);
  const Address address = family.is_v4 ? Address::v4(Be32::load(bytes.data()))
                                       : Address{Be64::load(bytes.data()), Be64::load(&bytes[8])};
  return address.is_v4() == family.is_v4 ? std::optional{Prefix{address, length}} : std::nullopt;
}

std::string attribute(unsigned flags, AttributeType type, const std::string& value) {
  const bool is_long = value.size() > 0xff;
  return big_endian(flags | (is_long ? kExtendedLength : 0), 1) + big_endian(type, 1) +
         big_endian(value.size(), is_long ? 2 : 1) + value;
}

}  // namespace

std::string encode_nlri(const Route& route) {
  const RouteFamily family = RouteFamily::of(route);
  if (!route.destination) return encode_prefix(route.source, family);
  const std::string source =
      route.source.length() == 0 ? "" : kSourceComponent + encode_prefix(route.source, family);
  return with_length(kDestinationComponent + encode_prefix(*route.destination, family) + source +
                     route.conditions);
}

std::optional<Route> decode_nlri(std::string_view nlri, RouteFamily family) {
  if (!family.is_flowspec) {
    const std::optional<Prefix> source = take_prefix(nlri, family);
    return source && nlri.empty() ? std::optional{Route{*source}} : std::nullopt;
  }
  if (!skip_byte(nlri, static_cast<char>(nlri.size() - 1)) || !skip_byte(nlri, kDestinationComponent))
    return std::nullopt;
  const std::optional<Prefix> destination = take_prefix(nlri, family);
  if (!destination) return std::nullopt;
  std::optional<Prefix> source = Prefix{destination->first(), 0};
  if (skip_byte(nlri, kSourceComponent)) {
    source = take_prefix(nlri, family);
    if (source && source->length() == 0) return std::nullopt;
  }
  return source ? std::optional{Route{*source, destination, std::string{nlri}}} : std::nullopt;
}

std::vector<std::string> encode_attributes(const Route& route, const config::BgpConfig& config) {
  const RouteFamily family = RouteFamily::of(route);
  std::string next_hop = bytes_of(family.is_v4 ? config.next_hop_v4 : config.next_hop_v6);
  // GoBGP wants one even for FlowSpec, and does not send it on.
  if (family.is_flowspec) std::ranges::fill(next_hop, '\0');
  std::vector<std::string> attributes{attribute(kTransitive, kOrigin, big_endian(0, 1)),  // IGP.
                                      attribute(kOptional, kMpReachNlri,                  // RFC 4760 3.
                                                big_endian(family.afi(), 2) + big_endian(family.safi(), 1) +
                                                    with_length(next_hop) + '\0' + encode_nlri(route))};

  std::string communities;
  for (const std::uint32_t community : config.communities) communities += big_endian(community, 4);
  if (family.is_flowspec) {
    attributes.push_back(
        attribute(kOptional | kTransitive, kExtendedCommunities, big_endian(kDiscardAction, 8)));
  } else {
    communities += big_endian(kNoExport, 4);
  }
  if (!communities.empty())
    attributes.push_back(attribute(kOptional | kTransitive, kCommunities, communities));
  return attributes;
}

}  // namespace seawall::bgp
