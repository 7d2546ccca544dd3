#include "filters/names.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "seawall/base/address.hpp"
#include "seawall/base/error.hpp"

namespace seawall::filters {
namespace {

// The keywords of libpcap 1.9 and later that are about IP packets.
constexpr std::string_view kKeywords =
    " and or not src dst host net mask port portrange proto less greater len length multicast"
    " ip ip6 tcp udp sctp icmp icmp6 igmp igrp pim vrrp carp ah esp"
    " tcpflags tcp-fin tcp-syn tcp-rst tcp-push tcp-ack tcp-urg tcp-ece tcp-cwr"
    " icmptype icmpcode icmp-echoreply icmp-unreach icmp-sourcequench icmp-redirect icmp-echo "
    "icmp-routeradvert"
    " icmp-routersolicit icmp-timxceed icmp-paramprob icmp-tstamp icmp-tstampreply icmp-ireq icmp-ireqreply"
    " icmp-maskreq icmp-maskreply"
    " icmp6type icmp6code icmp6-echo icmp6-echoreply icmp6-multicastlistenerquery"
    " icmp6-multicastlistenerreportv1 icmp6-multicastlistenerdone icmp6-routersolicit icmp6-routeradvert"
    " icmp6-neighborsolicit icmp6-neighboradvert icmp6-redirect icmp6-multicastlistenerreportv2 ";

// Those that are about what lies before the IP header. Some would compile, and read the wrong bytes.
constexpr std::string_view kLinkKeywords =
    " ether link fddi tr wlan ppp slip radio vlan mpls pppoed pppoes geneve vxlan arp rarp broadcast gateway"
    " inbound outbound ifindex byte ";

constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";
constexpr std::string_view kOperators = " +-*/%:[]!<>()&|^=";

bool is_among(std::string_view word, std::string_view words) {
  return contains(words, fmt::format(" {} ", word));
}

bool is_number(std::string_view word) {
  const bool is_hex = word.size() > 2 && equals_lower(word.substr(0, 2), "0x");
  return is_hex ? consists_of(word.substr(2), kHexDigits) : !word.empty() && consists_of(word, kDigits);
}

// A number, or up to four with dots between them.
bool is_dotted_number(std::string_view word) {
  if (word.ends_with('.') || std::ranges::count(word, '.') > 3) return false;
  while (!word.empty()) {
    if (!is_number(take_item(word, '.'))) return false;
  }
  return true;
}

// An IPv6 address or a word, as libpcap's scanner divides them, or else one character.
std::string_view first_token(std::string_view text) {
  const std::string_view address = text.substr(0, text.find_first_not_of("0123456789abcdefABCDEF:."));
  if (contains(address, ":") && Address::parse(address)) return address;
  if (const std::string_view escaped = text.substr(0, text.find_first_of(" !()"));
      escaped.starts_with('\\') && is_word(escaped.substr(1), "-_."))
    return escaped;
  std::size_t size = 1;
  if (!is_word(text.substr(0, 1), "")) return text.substr(0, 1);
  while (size < text.size() && is_word(text.substr(size, 1), "-_.")) ++size;
  while (text[size - 1] == '-' || text[size - 1] == '_') --size;
  return text.substr(0, size);
}

}  // namespace

WithoutNames remove_names(std::string_view expression) {
  WithoutNames result;
  // In `port ntp or domain`, both names are of ports. libpcap finds those of ports and protocols in /etc.
  bool is_port_or_protocol = false;
  for (std::string_view rest = expression; !rest.empty();) {
    std::string_view token = first_token(rest);
    rest.remove_prefix(token.size());
    if (is_among(token, kLinkKeywords)) {
      throw Error(
          fmt::format("{} cannot be used: a filter sees the IP packet, under any VLAN tags or MPLS labels",
                      quote(token)));
    }
    if (token == "protochain") throw Error(R"("protochain" cannot be used, since it compiles to a loop)");

    if (token.size() == 1 && !is_word(token, "")) {
      if (!contains(kOperators, token)) throw Error(quote(token) + " cannot be part of an expression");
      is_port_or_protocol &= contains(" (!&|", token);
    } else if (is_among(token, kKeywords)) {
      is_port_or_protocol = is_among(token, " port portrange proto ") ||
                            (is_port_or_protocol && is_among(token, " and or not "));
    } else if (!is_port_or_protocol && !is_dotted_number(token) && !Address::parse(token)) {
      if (result.first_name.empty()) result.first_name = token;
      token = "0";
    }
    result.expression += token;
  }
  return result;
}

}  // namespace seawall::filters
