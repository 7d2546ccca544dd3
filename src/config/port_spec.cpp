#include <net/if.h>

#include "base/text.hpp"
#include "config/config.hpp"
#include "seawall/base/error.hpp"

namespace seawall::config {
namespace {

// DOMAIN:BUS:DEVICE.FUNCTION, where the domain may be left out. Arguments for the driver may follow a comma.
bool is_pci_address(std::string_view device) {
  std::string shape = lower_case(device.substr(0, device.find(',')));
  std::ranges::replace_if(
      shape, [](char letter) { return is_digit(letter) || (letter >= 'a' && letter <= 'f'); }, '0');
  return shape == "00:00.0" || shape == "0000:00:00.0" || shape == "00000:00:00.0";
}

bool is_interface_name(std::string_view name) {
  return name.size() < IF_NAMESIZE && name.find_first_of(" /:,=") == std::string_view::npos;
}

PortKind port_kind(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(':'));
  if (name == "pci") return PortKind::pci;
  if (name == "af_xdp") return PortKind::af_xdp;
  if (name == "af_packet") return PortKind::af_packet;
  if (name == "vdev") return PortKind::vdev;
  throw Error(quote(text) +
              " is not a port: write af_packet:NAME, af_xdp:NAME, pci:0000:3b:00.0 or vdev:ARGUMENTS");
}

}  // namespace

PortSpec parse_port(const std::string& text) {
  const std::size_t colon = text.find(':');
  PortSpec port{port_kind(text), colon == std::string::npos ? "" : text.substr(colon + 1)};
  if (port.device.empty()) throw Error(quote(text) + " names no device after a colon");
  if (port.kind == PortKind::pci && !is_pci_address(port.device)) {
    throw Error(quote(port.device) + " is not a PCI address, such as 0000:3b:00.0");
  }
  if (port.is_kernel_backed() && !is_interface_name(port.device)) {
    throw Error(quote(port.device) + " is not the name of a network interface");
  }
  return port;
}

std::vector<PortSpec> PortSpec::members() const {
  std::vector<PortSpec> members{{kind, device}};
  for (const std::string& other : bonded) members.push_back({kind, other});
  return members;
}

std::vector<PortSpec> PortsConfig::devices() const {
  std::vector<PortSpec> devices = outside.members();
  if (!has_one_port()) std::ranges::copy(inside.members(), std::back_inserter(devices));
  return devices;
}

}  // namespace seawall::config
