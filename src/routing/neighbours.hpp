#pragma once

#include "routing/ip.hpp"
#include "routing/layout.hpp"

// ARP (RFC 826) and neighbour discovery (RFC 4861), as one kind of message.
namespace seawall::routing {

inline constexpr std::uint16_t kEtherArp = 0x0806;

struct NeighbourMessage {
  Address sender;               // Whom `mac` belongs to. Unspecified in a check for duplicates.
  std::optional<net::Mac> mac;  // An answer to a unicast solicitation may leave it out.
  std::optional<Address> asks_for;
  bool is_answer = false;  // To a question, so it shows that the sender hears us.
};

// Both return nothing for a message that is invalid, or of another type.
std::optional<NeighbourMessage> read_arp(Bytes payload);
std::optional<NeighbourMessage> read_discovery(const net::Packet& packet);

// Both write a frame, and return its size. Without `known`, the question goes to all.
std::size_t write_question(std::uint8_t* out, const Link& link, Address target,
                           std::optional<net::Mac> known);
std::size_t write_answer(std::uint8_t* out, const Link& link, const NeighbourMessage& question,
                         const net::Mac& to);

}  // namespace seawall::routing
