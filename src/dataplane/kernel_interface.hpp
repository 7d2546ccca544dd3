#pragma once

#include <net/if.h>

#include <cstdint>
#include <string>

#include "base/descriptor.hpp"
#include "net/headers.hpp"

namespace seawall::dataplane {

// An XDP program that is detached from its interface. Holding it keeps its map of sockets alive.
struct XdpProgram {
  Descriptor descriptor{};  // None if no program was attached.
  std::uint32_t mode = 0;
};

// A network interface of the kernel's, behind an af_packet or af_xdp port. Its members throw Error.
class KernelInterface {
 public:
  explicit KernelInterface(std::string name);

  const std::string& name() const { return name_; }
  int index() const;
  unsigned mtu() const;
  net::Mac mac() const;
  // The value of an ETHTOOL_G... command that reads one number, or 0 if the driver has none.
  std::uint32_t setting(std::uint32_t command) const;
  // The kernel's driver, such as "veth". Empty if it does not say.
  std::string driver() const;
  // By its name in `ethtool -k`, or in `ethtool --show-priv-flags`.
  bool has_feature(std::string_view feature) const;
  bool has_private_flag(std::string_view flag) const;
  unsigned receive_queues() const;
  unsigned most_receive_queues() const;
  bool has_carrier() const;
  bool is_promiscuous() const;

  // `flag` is IFF_UP or IFF_PROMISC.
  void set_flag(int flag, bool on) const;
  // For cleaning up, when the interface may be gone.
  void try_to_clear_flag(int flag) const noexcept;
  // False if the driver keeps it on.
  bool turn_off_feature(std::string_view feature) const;
  // False if the driver refuses.
  bool set_receive_queues(unsigned queues) const;

  // Frames then go to the kernel, and no longer to AF_XDP sockets.
  XdpProgram detach_xdp_program() const;
  void attach_xdp_program(const XdpProgram& program) const;

 private:
  std::string name_;
};

}  // namespace seawall::dataplane
