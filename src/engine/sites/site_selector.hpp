#pragma once

#include "engine/requests/refusal.hpp"
#include "engine/worker_state.hpp"

namespace seawall::engine {

// Finds which site a connection or a request on a shared port is for. A packet there begins as its
// listener's, since the lists and bans come before its connection is looked up.
class SiteSelector {
 public:
  explicit SiteSelector(WorkerState& state) : state_(state) {}

  // The two stages of prefetching for follow(), in order.
  void prefetch_connection(const PacketContext& context) const;
  void prefetch_site(const PacketContext& context) const;
  // Makes the packet its connection's site's. The result is a reason to drop it.
  std::optional<Reason> follow(PacketContext& context, const Connection& connection);

  // Makes the context that of the service which the ClientHello names, and binds the connection to it.
  // `hello` is overwritten.
  std::optional<Refusal> select_by_server_name(PacketContext& context, Connection& connection,
                                               std::span<std::uint8_t> hello);
  // The same for a cleartext request.
  std::optional<Refusal> select_by_host(PacketContext& context, Connection& connection,
                                        const http::RequestHead& head);
  // For a request inside TLS, whose context is that of the connection's server name.
  std::optional<Refusal> select_within_tls(PacketContext& context, const net::Flow& flow,
                                           const http::RequestHead& head, std::string_view ja4);

  // Gives a cleartext packet as much of its site's context as is safe: the next request may be for another
  // site, so the connection must stay readable where this one only observes, or allows the client.
  void apply_to_packet(PacketContext& packet, const PacketContext& site, const net::Flow& flow);

  // Whether a cleartext packet has its listener's context for that reason.
  bool is_for_lenient_site(const PacketContext& context, const Connection& connection);

  // For a listener's packet that will name no site. What any site blocks is kept from QUIC.
  tables::Listing listing_without_name(const PacketContext& context) const;

 private:
  config::Destination destination_of(const net::Flow& flow) const;
  std::optional<Refusal> bind(PacketContext& context, Connection& connection, const config::Service& service);
  std::optional<Refusal> move_open_count(const PacketContext& site, Connection& connection);
  std::optional<Reason> exclusion_at_any_site(const PacketContext& context);
  bool objects_to(const PacketContext& named, const config::Service& other, const http::RequestHead& head,
                  std::string_view ja4);

  WorkerState& state_;
};

}  // namespace seawall::engine
