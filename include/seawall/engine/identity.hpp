#pragma once

#include <cstdint>

#include "seawall/base/client.hpp"
#include "seawall/table/key.hpp"
#include "seawall/wire/flow.hpp"

namespace seawall::engine {

// A client with its hashes, from which every table's key follows without hashing again.
struct Identity {
  ClientId client;
  std::uint64_t client_hash = 0;
  std::uint64_t subnet_hash = 0;

  Identity() = default;
  Identity(ClientId id, const KeyedHash& hash)
      : client(id), client_hash(hash(id.bits(), 1)), subnet_hash(hash(id.subnet().bits(), 2)) {}

  // A subnet's clients share an eighth of a table. `salt` tells one client's entries apart.
  table::Key key(Scope scope, std::uint64_t salt = 0) const {
    const std::uint64_t own = scope == Scope::client ? client_hash : subnet_hash;
    return table::Key::within<3>(subnet_hash, own + salt * 0x9e37'79b9'7f4a'7c15);
  }

  // A subnet's flows share a quarter of a table: a proxy or a carrier's NAT has many.
  table::Key key(const wire::Flow& flow, const KeyedHash& hash) const {
    const std::uint64_t ends = flow.client.is_v4()
                                   ? flow.origin.low
                                   : hash(flow.origin.low, hash(flow.origin.high, flow.client.low));
    return table::Key::within<2>(subnet_hash, hash(client_hash ^ ends, flow.ports()));
  }
  table::Key datagram_key(const wire::Flow& flow, const KeyedHash& hash) const {
    table::Key apart = key(flow, hash);
    apart.tag = ~apart.tag;
    return apart;
  }
};

}  // namespace seawall::engine
