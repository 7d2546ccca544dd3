#include "learning/packet_features.hpp"

#include <fmt/format.h>
#include <netinet/in.h>

#include "net/headers.hpp"

namespace seawall::learning {
namespace {

enum PacketField : std::uint8_t {
  kind,
  source_port,
  destination_port,
  length,
  ttl,
  identification,
  flags,  // TCP's, or ICMP's type.
  sequence,
  window,
  data_offset,
  first_options,
  second_options,
  first_byte,  // Of the payload, as are the five words that follow.
  first_word
};

constexpr std::array<FieldInfo, first_word + 5> kPacketFields{{
    {1},            // kind
    {1, 0xffff},    // source_port
    {1, 0xffff},    // destination_port
    {1, 0xffff},    // length
    {2, 0xff},      // ttl
    {2},            // identification
    {1},            // flags
    {1.4},          // sequence
    {1.3, 0xffff},  // window
    {1.3},          // data_offset
    {1.3},          // first_options
    {1.3},          // second_options
    {1.3, 0xff},    // first_byte
    {1.2},          // first_word
    {1.25},
    {1.25},
    {1.25},
    {1.25},
}};

// The value of the field `kind`.
struct PacketKind {
  bool is_v4 = false;
  bool is_later_fragment = false;  // Of IPv4. IPv6's have the fragment header as their protocol.
  std::uint8_t protocol = 0;

  static PacketKind from(std::uint32_t value) {
    return {(value & 0x100) != 0, (value & 0x200) != 0, static_cast<std::uint8_t>(value)};
  }
  std::uint32_t value() const { return (is_v4 ? 0x100U : 0) | (is_later_fragment ? 0x200U : 0) | protocol; }
  bool is(int other) const { return protocol == other && !is_later_fragment; }
  bool is_icmp() const { return is(is_v4 ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6}); }
  const char* name() const {
    return protocol == IPPROTO_TCP   ? "tcp"
           : protocol == IPPROTO_UDP ? "udp"
           : is_icmp() && is_v4      ? "icmp"
                                     : "";
  }
};

// Where a field is, counted from the transport header.
struct Place {
  std::size_t offset = 0;
  std::size_t size = 0;  // 0 if packets of that kind have no such field.
};

Place place_of(std::size_t field, PacketKind packet) {
  constexpr std::size_t payload = 8;
  const bool tcp = packet.is(IPPROTO_TCP);
  const bool udp = packet.is(IPPROTO_UDP);
  if (field == source_port && (tcp || udp)) return {0, 2};
  if (field == destination_port && (tcp || udp)) return {2, 2};
  if (field == flags && packet.is_icmp()) return {0, 1};
  if (field >= flags && field <= second_options && tcp)
    return std::array<Place, 6>{{{13, 1}, {4, 4}, {14, 2}, {12, 1}, {20, 4}, {24, 4}}}[field - flags];
  if (field < first_byte || (!udp && !packet.is_icmp())) return {};
  return field == first_byte ? Place{payload, 1} : Place{payload + 4 * (field - first_word), 4};
}

// To libpcap "udp" also means UDP's later fragments, unless a port or, in IPv4, any of its bytes is tested.
std::string kind_text(PacketKind packet, const Conjunction& terms) {
  const bool excludes_fragments = std::ranges::any_of(terms, [&](const Term& term) {
    return place_of(term.field, packet).size > 0 && (packet.is_v4 || term.field <= destination_port);
  });
  if (excludes_fragments) return fmt::format("{} and {}", packet.is_v4 ? "ip" : "ip6", packet.name());
  if (!packet.is_v4) return fmt::format("ip6[6] == {}", packet.protocol);
  return fmt::format("ip proto {} and ip[6:2] & 0x1fff {} 0", packet.protocol,
                     packet.is_later_fragment ? "!=" : "==");
}

// libpcap cannot index a transport header behind IPv6's.
std::string load_text(std::size_t field, PacketKind packet) {
  if (field == length) return "len";
  if (field == ttl) return packet.is_v4 ? "ip[8]" : "ip6[7]";
  if (field == identification) return "ip[4:2]";
  const Place place = place_of(field, packet);
  return fmt::format("{}[{}{}]", packet.is_v4 ? packet.name() : "ip6", place.offset + (packet.is_v4 ? 0 : 40),
                     place.size > 1 ? fmt::format(":{}", place.size) : "");
}

std::string term_text(const Term& term, PacketKind packet) {
  if (term.field == source_port || term.field == destination_port) {
    const char* end = term.field == source_port ? "src" : "dst";
    return term.low == term.high ? fmt::format("{} port {}", end, term.low)
                                 : fmt::format("{} portrange {}-{}", end, term.low, term.high);
  }
  const std::string load = load_text(term.field, packet);
  if (term.low != term.high) return fmt::format("{0} >= {1} and {0} <= {2}", load, term.low, term.high);
  return term.field >= data_offset ? fmt::format("{} == {:#x}", load, term.low)
                                   : fmt::format("{} == {}", load, term.low);
}

}  // namespace

Features features_of(const engine::PacketSample& sample) {
  const std::span<const std::uint8_t> ip{sample.ip};
  const auto load = [&](std::size_t offset, std::size_t size) {
    std::uint32_t value = 0;
    for (const std::uint8_t byte : ip.subspan(offset, size)) value = value << 8 | byte;
    return value;
  };
  const bool is_v4 = ip[0] >> 4 == 4;
  const PacketKind packet{is_v4, is_v4 && (load(6, 2) & 0x1fff) != 0, ip[is_v4 ? 9 : 6]};
  Features row;
  row.set(kind, packet.value());
  row.set(length, sample.length);
  row.set(ttl, ip[is_v4 ? 8 : 7]);
  if (is_v4) row.set(identification, load(4, 2));

  const std::size_t transport = is_v4 ? 4 * (ip[0] & 0xfU) : 40;
  const std::size_t end = std::min<std::size_t>(ip.size(), sample.length - net::kEthernetSize);
  for (std::size_t field = source_port; field < kPacketFields.size(); ++field) {
    const Place place = place_of(field, packet);
    if (place.size > 0 && transport + place.offset + place.size <= end)
      row.set(field, load(transport + place.offset, place.size));
  }
  return row;
}

std::span<const FieldInfo> packet_fields() {
  return kPacketFields;
}

std::string expression_of(const Conjunction& terms) {
  const PacketKind packet = PacketKind::from(terms.front().low);
  std::string text = kind_text(packet, terms);
  for (const Term& term : std::span{terms}.subspan(1)) text += " and " + term_text(term, packet);
  return text;
}

}  // namespace seawall::learning
