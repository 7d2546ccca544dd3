#include "inspector/sockets.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/bytes.hpp"

namespace seawall::inspector {
namespace {

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

SocketAddress socket_address(Address address, std::uint16_t port) {
  if (address.is_v4()) return {.v4 = {AF_INET, htons(port), {htonl(address.as_v4())}}};
  SocketAddress result{.v6 = {AF_INET6, htons(port)}};
  const std::array halves{Be64{address.high}, Be64{address.low}};
  std::memcpy(&result.v6.sin6_addr, halves.data(), sizeof halves);
  return result;
}

std::pair<Address, std::uint16_t> endpoint_of(const SocketAddress& address) {
  if (address.any.sa_family == AF_INET)
    return {Address::v4(ntohl(address.v4.sin_addr.s_addr)), ntohs(address.v4.sin_port)};
  const std::uint8_t* bytes = address.v6.sin6_addr.s6_addr;
  return {{Be64::load(bytes), Be64::load(bytes + 8)}, ntohs(address.v6.sin6_port)};
}

bool set_option(const Descriptor& socket, int level, int name, auto value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

// An accepted socket inherits these options from its listener.
Descriptor bind_transparently(Address address, std::uint16_t port) {
  // Data that waits in the kernel is memory held, and can no longer give way to another stream's.
  constexpr int most_unsent = 128 * 1024;
  const SocketAddress local = socket_address(address, port);
  Descriptor socket{::socket(local.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const bool is_bound = socket &&
                        (address.is_v4() ? set_option(socket, SOL_IP, IP_TRANSPARENT, 1)
                                         : set_option(socket, SOL_IPV6, IPV6_TRANSPARENT, 1) &&
                                               set_option(socket, SOL_IPV6, IPV6_V6ONLY, 1)) &&
                        // A client's port may be one that a listener has.
                        set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1) &&
                        set_option(socket, SOL_SOCKET, SO_LINGER, linger{1, 0}) &&
                        set_option(socket, SOL_TCP, TCP_NODELAY, 1) &&
                        set_option(socket, SOL_TCP, TCP_NOTSENT_LOWAT, most_unsent) &&
                        bind(socket.get(), &local.any, sizeof local) == 0;
  return is_bound ? std::move(socket) : Descriptor{};
}

}  // namespace

Descriptor listen_for(const net::Flow& flow) {
  Descriptor socket = bind_transparently(flow.origin.is_v4() ? Address::v4(0) : Address{}, flow.origin_port);
  if (!socket || listen(socket.get(), SOMAXCONN) != 0) return Descriptor{};
  // The ClientHello is then acknowledged by its answer, and not by a segment of its own. listen() resets
  // this.
  set_option(socket, SOL_TCP, TCP_QUICKACK, 0);
  return socket;
}

Descriptor accept_from(const Descriptor& listener, net::Flow& flow) {
  SocketAddress peer{};
  SocketAddress local{};
  socklen_t size = sizeof peer;
  Descriptor socket{accept4(listener.get(), &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!socket || getsockname(socket.get(), &local.any, &size) != 0) return Descriptor{};
  std::tie(flow.client, flow.client_port) = endpoint_of(peer);
  std::tie(flow.origin, flow.origin_port) = endpoint_of(local);
  return socket;
}

Descriptor connect_as_client(const net::Flow& flow) {
  Descriptor socket = bind_transparently(flow.client, flow.client_port);
  // The inspector answers the client's own pings, so the client cannot find out that the origin's host is
  // gone.
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, SOL_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, SOL_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, SOL_TCP, TCP_KEEPCNT, 3);
  const SocketAddress origin = socket_address(flow.origin, flow.origin_port);
  return socket && (connect(socket.get(), &origin.any, sizeof origin) == 0 || errno == EINPROGRESS)
             ? std::move(socket)
             : Descriptor{};
}

void close_gracefully(Descriptor socket) {
  set_option(socket, SOL_SOCKET, SO_LINGER, linger{});
}

void push_output(const Descriptor& socket) {
  set_option(socket, SOL_TCP, TCP_NODELAY, 1);
}

int unacknowledged_bytes(const Descriptor& socket) {
  int bytes = 0;
  return ioctl(socket.get(), SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

}  // namespace seawall::inspector
