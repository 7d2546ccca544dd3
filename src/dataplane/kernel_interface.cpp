#include "dataplane/kernel_interface.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "seawall/base/error.hpp"

namespace seawall::dataplane {
namespace {

// Returns errno, or 0.
int try_ioctl(const std::string& name, unsigned long command, ifreq& request) {
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const Descriptor handle{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  return handle && ioctl(handle.get(), command, &request) >= 0 ? 0 : errno;
}

ifreq checked_ioctl(const std::string& name, unsigned long command, ifreq request = {}) {
  if (const int failure = try_ioctl(name, command, request)) {
    throw Error(fmt::format("interface {:?}: {}", name, std::strerror(failure)));
  }
  return request;
}

bool try_ethtool(const std::string& name, auto& command) {
  ifreq request{};
  request.ifr_data = reinterpret_cast<char*>(&command);
  return try_ioctl(name, SIOCETHTOOL, request) == 0;
}

// A command that ends in an array is built of words, since C++ has no flexible array members.
using EthtoolWords = std::vector<std::uint32_t>;

std::uint32_t string_count(const std::string& name, ethtool_stringset set) {
  // An ethtool_sset_info.
  EthtoolWords info{ETHTOOL_GSSET_INFO, 0, 1U << set, 0, 0};
  return try_ethtool(name, info[0]) ? info.back() : 0;
}

std::optional<std::uint32_t> string_index(const std::string& name, ethtool_stringset set,
                                          std::string_view wanted) {
  constexpr std::size_t words_each = ETH_GSTRING_LEN / sizeof(std::uint32_t);
  const std::uint32_t count = string_count(name, set);
  // An ethtool_gstrings.
  EthtoolWords strings{ETHTOOL_GSTRINGS, set, count};
  strings.resize(3 + count * words_each);
  if (count == 0 || !try_ethtool(name, strings[0])) return std::nullopt;
  for (std::uint32_t index = 0; index < count; ++index) {
    const auto* text = reinterpret_cast<const char*>(&strings[3 + index * words_each]);
    if (std::string_view{text, strnlen(text, ETH_GSTRING_LEN)} == wanted) return index;
  }
  return std::nullopt;
}

// An ethtool_gfeatures or ethtool_sfeatures, which has a `Block` for every 32 features.
template <typename Block>
struct FeatureCommand {
  FeatureCommand(const std::string& name, std::uint32_t command)
      : words{command, (string_count(name, ETH_SS_FEATURES) + 31) / 32} {
    words.resize(2 + words[1] * sizeof(Block) / sizeof(std::uint32_t));
  }
  Block& block_of(std::uint32_t feature) { return reinterpret_cast<Block*>(&words[2])[feature / 32]; }

  EthtoolWords words;
};

int check_xdp(int result, std::string_view doing, const std::string& name) {
  if (result >= 0) return result;
  throw Error(fmt::format("cannot {} the XDP program of {}: {}", doing, name, std::strerror(-result)));
}

}  // namespace

KernelInterface::KernelInterface(std::string name) : name_(std::move(name)) {
  if (name_.size() >= IFNAMSIZ || if_nametoindex(name_.c_str()) == 0) {
    throw Error(fmt::format("there is no network interface {:?}; `ip link` lists them", name_));
  }
}

int KernelInterface::index() const {
  return checked_ioctl(name_, SIOCGIFINDEX).ifr_ifindex;
}

std::uint32_t KernelInterface::setting(std::uint32_t command) const {
  ethtool_value value{.cmd = command};
  return try_ethtool(name_, value) ? value.data : 0;
}

unsigned KernelInterface::mtu() const {
  return static_cast<unsigned>(checked_ioctl(name_, SIOCGIFMTU).ifr_mtu);
}

net::Mac KernelInterface::mac() const {
  const ifreq reply = checked_ioctl(name_, SIOCGIFHWADDR);
  net::Mac mac;
  std::memcpy(mac.data(), reply.ifr_hwaddr.sa_data, mac.size());
  return mac;
}

std::string KernelInterface::driver() const {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  return try_ethtool(name_, info) ? info.driver : "";
}

bool KernelInterface::has_feature(std::string_view feature) const {
  const std::optional<std::uint32_t> index = string_index(name_, ETH_SS_FEATURES, feature);
  FeatureCommand<ethtool_get_features_block> command{name_, ETHTOOL_GFEATURES};
  return index && try_ethtool(name_, command.words[0]) &&
         (command.block_of(*index).active >> *index % 32 & 1) != 0;
}

bool KernelInterface::has_private_flag(std::string_view flag) const {
  const std::optional<std::uint32_t> index = string_index(name_, ETH_SS_PRIV_FLAGS, flag);
  return index && *index < 32 && (setting(ETHTOOL_GPFLAGS) >> *index & 1) != 0;
}

unsigned KernelInterface::receive_queues() const {
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  return try_ethtool(name_, channels) ? std::max(channels.combined_count + channels.rx_count, 1U) : 1;
}

unsigned KernelInterface::most_receive_queues() const {
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  return try_ethtool(name_, channels) ? std::max({channels.max_combined, channels.max_rx, 1U}) : 1;
}

bool KernelInterface::has_carrier() const {
  ifreq request{};
  return try_ioctl(name_, SIOCGIFFLAGS, request) == 0 && (request.ifr_flags & IFF_RUNNING) != 0;
}

bool KernelInterface::is_promiscuous() const {
  return (checked_ioctl(name_, SIOCGIFFLAGS).ifr_flags & IFF_PROMISC) != 0;
}

void KernelInterface::set_flag(int flag, bool on) const {
  ifreq request = checked_ioctl(name_, SIOCGIFFLAGS);
  if (((request.ifr_flags & flag) != 0) == on) return;
  request.ifr_flags = static_cast<short>(request.ifr_flags ^ flag);
  checked_ioctl(name_, SIOCSIFFLAGS, request);
}

void KernelInterface::try_to_clear_flag(int flag) const noexcept {
  ifreq request{};
  if (try_ioctl(name_, SIOCGIFFLAGS, request) != 0) return;
  request.ifr_flags = static_cast<short>(request.ifr_flags & ~flag);
  try_ioctl(name_, SIOCSIFFLAGS, request);
}

bool KernelInterface::turn_off_feature(std::string_view feature) const {
  if (const std::optional<std::uint32_t> index = string_index(name_, ETH_SS_FEATURES, feature)) {
    FeatureCommand<ethtool_set_features_block> command{name_, ETHTOOL_SFEATURES};
    command.block_of(*index).valid = 1U << *index % 32;
    try_ethtool(name_, command.words[0]);
  }
  return !has_feature(feature);
}

bool KernelInterface::set_receive_queues(unsigned queues) const {
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  if (!try_ethtool(name_, channels)) return false;
  channels.cmd = ETHTOOL_SCHANNELS;
  if (channels.combined_count > 0) {
    channels.combined_count = queues;
    channels.rx_count = 0;
  } else {
    channels.rx_count = queues;
  }
  return try_ethtool(name_, channels);
}

XdpProgram KernelInterface::detach_xdp_program() const {
  bpf_xdp_query_opts attached{.sz = sizeof attached};
  check_xdp(bpf_xdp_query(index(), 0, &attached), "look for", name_);
  const bool native = attached.drv_prog_id != 0;
  const std::uint32_t id = native ? attached.drv_prog_id : attached.skb_prog_id;
  if (id == 0) return {};
  XdpProgram program{Descriptor{check_xdp(bpf_prog_get_fd_by_id(id), "open", name_)},
                     native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE};
  check_xdp(bpf_xdp_detach(index(), program.mode, nullptr), "detach", name_);
  return program;
}

void KernelInterface::attach_xdp_program(const XdpProgram& program) const {
  check_xdp(bpf_xdp_attach(index(), program.descriptor.get(), program.mode, nullptr), "attach", name_);
}

}  // namespace seawall::dataplane
