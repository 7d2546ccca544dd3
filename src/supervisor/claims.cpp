#include "supervisor/claims.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstring>

#include "seawall/base/error.hpp"
#include "supervisor/default_route.hpp"
#include "supervisor/unix_address.hpp"

namespace seawall::supervisor {
namespace {

constexpr int kStopTimeoutMilliseconds = 5000;
constexpr std::string_view kDataPlaneLock = "data-plane.lock";

// A POSIX lock, since the kernel tells who holds one.
Descriptor lock_file(const std::filesystem::path& path) {
  Descriptor file{open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
  if (!file) throw Error(fmt::format("cannot open {}: {}", path.string(), std::strerror(errno)));
  const flock whole{.l_type = F_WRLCK};
  if (fcntl(file.get(), F_SETLK, &whole) != 0) {
    throw Error(fmt::format("another seawalld is using {}", path.parent_path().string()));
  }
  return file;
}

// An abstract socket, since its name belongs to the network namespace as the interface's does.
Descriptor claim_interface(const std::string& interface) {
  Descriptor claim = datagram_socket();
  const UnixAddress name{"@seawall/" + interface};
  if (bind(claim.get(), name.get(), name.size()) != 0 && errno == EADDRINUSE) {
    throw Error(fmt::format("another seawalld is using {}", interface));
  }
  return claim;
}

}  // namespace

pid_t lock_holder(const std::filesystem::path& path) {
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  flock whole{.l_type = F_WRLCK};
  if (!file || fcntl(file.get(), F_GETLK, &whole) != 0 || whole.l_type == F_UNLCK) return 0;
  if (whole.l_pid <= 0) throw Error(fmt::format("a process out of reach holds {}", path.string()));
  return whole.l_pid;
}

std::vector<Descriptor> claim_appliance(const config::Config& config) {
  std::vector<Descriptor> claims;
  const std::filesystem::path lock = config.state_dir / "supervisor.lock";
  try {
    claims.push_back(lock_file(lock));
  } catch (const Error&) {
    if (lock_holder(lock) != 0)
      throw Error(fmt::format("another seawalld is using {}", config.state_dir.string()));
  }
  for (const config::PortSpec& port : config.ports->devices()) {
    refuse_default_route(port);
    if (port.is_kernel_backed()) claims.push_back(claim_interface(port.device));
  }
  return claims;
}

Descriptor claim_data_plane(const config::Config& config) {
  return lock_file(config.state_dir / kDataPlaneLock);
}

void stop_orphaned_data_plane(const config::Config& config) {
  const std::filesystem::path lock = config.state_dir / kDataPlaneLock;
  stop_holder(lock, [&] { return lock_holder(lock); });
}

void stop_holder(const std::string& what, const std::function<pid_t()>& find_holder) {
  const pid_t id = find_holder();
  if (id == 0) return;
  const Descriptor process{static_cast<int>(syscall(SYS_pidfd_open, id, 0))};
  if (find_holder() != id) return;  // It has ended, and the id may be another's by now.
  for (const int signal : {SIGTERM, SIGKILL}) {
    syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
    pollfd ended{.fd = process.get(), .events = POLLIN};
    if (poll(&ended, 1, kStopTimeoutMilliseconds) == 1) return;
  }
  throw Error(fmt::format("process {} holds {} and does not end", id, what));
}

}  // namespace seawall::supervisor
