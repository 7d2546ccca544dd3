#pragma once

#include "engine/requests/readers.hpp"

// The ClientHellos of connections that are not inspected: the rules and signatures by JA4, and the samples.
namespace seawall::engine {

// Whether a rule or a signature could refuse the connection for its ClientHello.
bool guards_hellos(const WorkerState& state, const PacketContext& context);

// For the start of the client's stream, without a PROXY protocol header, once no more of a ClientHello is
// to come. It changes the bytes. The context becomes that of a refused client whom a proxy has named.
std::optional<Refusal> decide_hello(WorkerState& state, PacketContext& context, const Connection& connection,
                                    std::span<std::uint8_t> stream);

// Joins the segments of a ClientHello that is on its way to the origin. The origin gets all but the last of a
// refused one, and so does no cryptography.
class HelloReader {
 public:
  explicit HelloReader(WorkerState& state) : state_(state) {}

  // For a segment with data, while the connection's detail `awaits_hello`. `skipped` bytes at its start are
  // no part of TLS. Only `unread` and `refused` are set in the result.
  ReadResult read(PacketContext& context, Connection& connection, std::uint32_t skipped);
  // Whether a segment that is not read now could hide a part of a ClientHello that must be decided.
  bool needs_order(const PacketContext& context, const Connection& connection) const;
  // Valid after a read that was refused.
  const Refusal& refusal() const { return refusal_; }

 private:
  std::optional<Bytes> join(Connection& connection, Bytes fresh);
  void finish(Connection& connection);

  WorkerState& state_;
  Refusal refusal_;
};

}  // namespace seawall::engine
