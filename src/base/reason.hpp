#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/client.hpp"
#include "base/unit.hpp"

namespace seawall {

// What becomes of a packet when Seawall enforces. `answered` packets are withheld like `dropped` ones.
enum class Outcome : std::uint8_t { passed, dropped, answered };

// Every reason for a verdict. To add one, add a row: its name becomes the enumerator, the metric label and
// the key in reports, and its text is what `explain` prints. Reasons that pass must come first.
// clang-format off
#define SEAWALL_REASONS(X)                                                                                     \
  X(within_limits,        passed,   "within its limits")                                                       \
  X(not_protected,        passed,   "not addressed to a service")                                              \
  X(network_control,      passed,   "neighbour discovery or a packet-too-big error")                           \
  X(from_inside,          passed,   "came from the inside port")                                               \
  X(allowlisted,          passed,   "the source is on the allowlist")                                          \
  X(trusted_proxy,        passed,   "the source is a trusted proxy")                                           \
  X(untracked,            passed,   "no room to track the connection, and the mode is fail-open")              \
  X(held,                 passed,   "a rule delays the connection's request")                                  \
  X(inspected,            passed,   "Seawall takes it, to read its server name or each of its requests")       \
  X(blocklisted,          dropped,  "the source is on the blocklist")                                          \
  X(client_banned,        dropped,  "the client is banned for flooding")                                       \
  X(subnet_banned,        dropped,  "the client's subnet is banned for flooding")                              \
  X(filtered,             dropped,  "a filter drops packets like this")                                        \
  X(filter_limit,         dropped,  "a filter limits packets like this, and they are over its rate")           \
  X(client_requests,      answered, "the client is over its limit of requests")                                \
  X(subnet_requests,      answered, "the subnet is over its limit of requests")                                \
  X(client_connections,   answered, "the client is over its limit of new connections")                         \
  X(subnet_connections,   answered, "the subnet is over its limit of new connections")                         \
  X(client_tls_records,   answered, "the client is over its limit of TLS records")                             \
  X(subnet_tls_records,   answered, "the subnet is over its limit of TLS records")                             \
  X(client_packets,       dropped,  "the client is over its limit of packets outside connections")             \
  X(subnet_packets,       dropped,  "the subnet is over its limit of packets outside connections")             \
  X(client_bytes,         dropped,  "the client is over its limit of bytes")                                   \
  X(subnet_bytes,         dropped,  "the subnet is over its limit of bytes")                                   \
  X(client_open,          answered, "the client has too many connections open")                                \
  X(subnet_open,          answered, "the subnet has too many connections open")                                \
  X(client_unfinished,    answered, "the client has too many unfinished requests")                             \
  X(subnet_unfinished,    answered, "the subnet has too many unfinished requests")                             \
  X(slow_header,          dropped,  "the request's head took too long, so its connection was cut")             \
  X(slow_body,            dropped,  "the request's body came too slowly, so its connection was cut")           \
  X(idle,                 dropped,  "the connection was idle for too long, so it was cut")                     \
  X(held_repeat,          dropped,  "a repeat of a request that a rule delays")                                \
  X(rule_limit,           answered, "a rule refuses the request")                                              \
  X(challenged,           answered, "the client must pass the challenge first")                                \
  X(request_signature,    answered, "it matches the signature of an attack, and the client has not passed")    \
  X(misdirected,          answered, "the server name is made up, or is another site than the request's host")  \
  X(head_too_large,       answered, "the request's head is too long to hold against the rules")                \
  X(body_too_large,       answered, "the request's body is over the service's size limit")                     \
  X(unreadable_request,   answered, "the request could not be read, so not held against the rules")            \
  X(unproven_syn,         answered, "the client must first show that it owns its address")                     \
  X(delayed_binding,      answered, "Seawall took it in the origin's place, until the connection has passed")  \
  X(over_budget,          answered, "the service is over a budget, and the client has had its share")          \
  X(inspector_busy,       dropped,  "the inspector is busy or down, and the connection may not pass unread")   \
  X(tls_handshakes,       dropped,  "the client is over its limit of TLS handshakes under the challenge")      \
  X(challenge_ignored,    dropped,  "the client's TLS stack keeps ignoring the challenge")                     \
  X(unused_handshakes,    dropped,  "the client begins TLS handshakes that it does not finish or use")         \
  X(stream_resets,        dropped,  "too many of the connection's HTTP/2 streams were reset")                  \
  X(frame_flood,          dropped,  "the connection sent too many frames or records that carry no request")    \
  X(field_flood,          dropped,  "an HTTP/2 field block was far too long, as sent or once decoded")         \
  X(zero_window,          dropped,  "the client asked for responses and gave no room for them")                \
  X(unread_quic,          dropped,  "a new QUIC connection, whose requests the rules could not see")           \
  X(unproven_request,     dropped,  "a rule applies, so the request is sent again on a proven connection")     \
  X(unverified,           dropped,  "it cannot be challenged, and the client has not passed")                  \
  X(stray_flood,          dropped,  "outside any connection, while the service is over its stray budget")      \
  X(packet_signature,     dropped,  "it matches the signature of a flood, and is not from a known client")     \
  X(no_new_data,          dropped,  "it carries nothing new, and the origin has sent too little to call for it")\
  X(unrelated_error,      dropped,  "a packet-too-big error about no known flow, or too many about one")       \
  X(off_link_discovery,   dropped,  "neighbour discovery that has crossed a router")                           \
  X(being_answered,       answered, "part of a connection that Seawall is answering itself")                   \
  X(address_proof,        answered, "the client showed that it owns its address, and was asked to try again")  \
  X(connection_ended,     dropped,  "part of a connection that Seawall has ended")                             \
  X(out_of_order,         dropped,  "ahead of the HTTP stream, so it could not be read; the sender repeats it")\
  X(no_room,              dropped,  "no room to track the connection, and the mode is fail-closed")            \
  X(not_routed,           dropped,  "not addressed to a service, and the topology is routed")                  \
  X(hand_over_full,       dropped,  "the ring to the worker that owns the client was full")                    \
  X(malformed_link,       dropped,  "more than three VLAN tags")                                               \
  X(malformed_ip,         dropped,  "the IP header is invalid")                                                \
  X(malformed_length,     dropped,  "the frame is shorter than its IP header says")                            \
  X(malformed_source,     dropped,  "the source address cannot be a sender's")                                 \
  X(malformed_extension,  dropped,  "the IPv6 extension headers are cut short or too many")                    \
  X(malformed_fragment,   dropped,  "the fragment splits or overwrites a header, or ends past 64 KiB")         \
  X(malformed_tcp,        dropped,  "the TCP header is invalid")                                               \
  X(malformed_udp,        dropped,  "the UDP header is invalid")                                               \
  X(malformed_icmp,       dropped,  "the ICMP header is cut short")                                            \
  X(malformed_checksum,   dropped,  "the network card found a wrong checksum")
// clang-format on

enum class Reason : std::uint8_t {
#define SEAWALL_ENUMERATOR(name, outcome, text) name,
  SEAWALL_REASONS(SEAWALL_ENUMERATOR)
#undef SEAWALL_ENUMERATOR
};

struct ReasonInfo {
  Reason reason;
  std::string_view name;
  Outcome outcome;
  std::string_view text;
};

inline constexpr std::array kReasons{
#define SEAWALL_INFO(name, outcome, text) ReasonInfo{Reason::name, #name, Outcome::outcome, text},
    SEAWALL_REASONS(SEAWALL_INFO)
#undef SEAWALL_INFO
};

template <typename T>
using PerReason = EnumArray<Reason, T, kReasons.size()>;

constexpr const ReasonInfo& info_of(Reason reason) {
  return kReasons[static_cast<std::size_t>(reason)];
}

constexpr std::string_view name_of(Reason reason) {
  return info_of(reason).name;
}

constexpr std::string_view name_of(Outcome outcome) {
  constexpr std::array<std::string_view, 3> names{"passed", "dropped", "answered"};
  return names[static_cast<std::size_t>(outcome)];
}

// The passing reasons come first, which spares the packet path a look-up.
constexpr bool passes(Reason reason) {
  return reason < Reason::blocklisted;
}

static_assert([] {
  for (const ReasonInfo& info : kReasons) {
    if (passes(info.reason) != (info.outcome == Outcome::passed)) return false;
  }
  return true;
}());

// Relies on the rows from client_requests to subnet_bytes being in the order of Unit and Scope.
constexpr Reason reason_for_excess(Unit unit, Scope scope) {
  return static_cast<Reason>(static_cast<int>(Reason::client_requests) + 2 * static_cast<int>(unit) +
                             static_cast<int>(scope));
}
static_assert(reason_for_excess(Unit::bytes, Scope::subnet) == Reason::subnet_bytes);

constexpr std::optional<Reason> reason_named(std::string_view name) {
  for (const ReasonInfo& info : kReasons) {
    if (info.name == name) return info.reason;
  }
  return std::nullopt;
}

}  // namespace seawall
