#pragma once

#include <array>
#include <string_view>

#include "base/stat_counter.hpp"
#include "base/unit.hpp"

namespace seawall::routing {

// What a next hop does with a frame, before or after the engine's verdict. The name is the metric's label.
// clang-format off
#define SEAWALL_ROUTING_OUTCOMES(X)                                                              \
  X(diverted,          "came from the router, to be filtered")                                   \
  X(returned,          "came back from a protected address")                                     \
  X(for_inspector,     "came from the origin, to the inspector's address")                       \
  X(neighbour,         "ARP or neighbour discovery with Seawall")                                \
  X(ping,              "an echo request for Seawall")                                            \
  X(fragmented,        "longer than the MTU, so it was sent in fragments")                       \
  X(too_big,           "dropped: longer than the MTU")                                           \
  X(ttl_expired,       "dropped: its TTL ran out")                                               \
  X(over_budget,       "got no ICMP reply, as icmp_replies was spent")                           \
  X(handback_loop,     "dropped: the hand-back leads back to Seawall")                           \
  X(no_gateway,        "dropped: the gateway has never answered")                                \
  X(not_protected,     "dropped: neither for a protected address, nor a reply from one")         \
  X(unexpected_return, "dropped: it came through the tunnel, but return is direct")              \
  X(no_inspector_port, "dropped: the inspector's address has no port for its connection")        \
  X(malformed,         "dropped: its IP header is invalid")                                      \
  X(ignored,           "for another host, VLAN or protocol")
// clang-format on

enum class Outcome : std::uint8_t {
#define SEAWALL_ENUMERATOR(name, text) name,
  SEAWALL_ROUTING_OUTCOMES(SEAWALL_ENUMERATOR)
#undef SEAWALL_ENUMERATOR
};

struct OutcomeInfo {
  Outcome outcome;
  std::string_view name;
  std::string_view text;
};

inline constexpr std::array kOutcomes{
#define SEAWALL_OUTCOME_INFO(name, text) OutcomeInfo{Outcome::name, #name, text},
    SEAWALL_ROUTING_OUTCOMES(SEAWALL_OUTCOME_INFO)
#undef SEAWALL_OUTCOME_INFO
};

struct Counts : EnumArray<Outcome, StatCounter, kOutcomes.size()> {};

}  // namespace seawall::routing
