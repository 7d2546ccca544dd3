#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "net/ja4.hpp"

namespace seawall::net {

// What a client says before any cryptography (RFC 8446 4.1.2).
struct ClientHello {
  std::string server_name;             // In lower case, without a final dot. Empty if there is none.
  std::vector<std::string> protocols;  // ALPN, in the client's order.
  std::string ja4;

  // From the start of a TLS stream. Nothing unless that holds a whole, well-formed ClientHello.
  static std::optional<ClientHello> read(Bytes stream);
};

// The same for a worker, which allocates nothing.
struct HelloView {
  static constexpr std::size_t kLongestName = 253;

  std::string_view server_name;  // In the case in which it was sent.
  Ja4 ja4;

  // It joins the records in place, and the name points into them.
  static std::optional<HelloView> read(std::span<std::uint8_t> stream);
};

// Whether the bytes agree with the start of a ClientHello, and are not empty.
bool begins_client_hello(Bytes stream);
// Also for a worker: whether the stream is the start of a ClientHello, in any number of
// records, and more of it is to come.
bool is_partial_client_hello(Bytes stream);
// Also for a worker: the server name as it was sent, even of a ClientHello that is not whole. Empty if there
// is none, or more than one. It joins the records in place.
std::string_view server_name_in(std::span<std::uint8_t> stream);

}  // namespace seawall::net
