#include "routing/path.hpp"

#include <utility>

namespace seawall::routing {

Path::Path(const SharedState& shared, Side side)
    : shared_(shared),
      side_(side),
      tunnel_size_(side == kHandback ? shared.layout.tunnel_overhead() : 0),
      size_(link().header_size() + tunnel_size_) {}

void Path::refresh() {
  for (std::size_t family = 0; family < headers_.size(); ++family) {
    const std::optional<net::Mac> mac = shared_.gateway_for(side_, family).mac();
    if (std::exchange(headers_[family].gateway, mac) != mac) write_headers(family);
  }
}

void Path::write_headers(std::size_t family) {
  Headers& headers = headers_[family];
  const config::RoutingConfig& config = shared_.layout.config;
  const std::size_t outer_family = shared_.layout.gateway_family(side_, family);
  headers.longest_packet = link().mtu;
  std::uint8_t* outer =
      link().write_header(&headers.bytes[kHeadroom - size_], *headers.gateway, kEtherType[outer_family]);
  if (tunnel_size_ == 0) return;

  std::uint8_t* gre = write_ip_header(outer, {*link().address[outer_family], *config.gre, kProtocolGre}, 0);
  gre = put(gre, std::array{Be16{config.gre_key ? kGreHasKey : std::uint16_t{0}}, Be16{kEtherType[family]}});
  if (config.gre_key) put(gre, Be32{*config.gre_key});
  if (outer_family != 0) return;
  put(outer + offsetof(net::Ipv4Header, total_length), std::uint16_t{0});
  put(outer + offsetof(net::Ipv4Header, checksum), std::uint16_t{0});
  outer_sum_ = sum_of({outer, sizeof(net::Ipv4Header)});
}

}  // namespace seawall::routing
