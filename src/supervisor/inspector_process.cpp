#include "supervisor/inspector_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "seawall/base/error.hpp"

namespace seawall::supervisor {
namespace {

constexpr Duration kReplyTimeout = std::chrono::seconds{10};

std::pair<Descriptor, Descriptor> make_control_sockets() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error(fmt::format("cannot make the inspector's control socket: {}", std::strerror(errno)));
  return {Descriptor{ends[0]}, Descriptor{ends[1]}};
}

// A handshake allocates hundreds of small blocks, and glibc's cache for a thread keeps only 7 of each size.
std::vector<char*> inspector_environment() {
  static std::string tunables = "GLIBC_TUNABLES=glibc.malloc.tcache_count=512";
  std::vector<char*> variables;
  for (char** each = environ; *each != nullptr; ++each) variables.push_back(*each);
  if (std::getenv("GLIBC_TUNABLES") == nullptr) variables.push_back(tunables.data());
  variables.push_back(nullptr);
  return variables;
}

// By exec, so that it has nothing of the data plane's memory. /proc/self/exe is this version of the program,
// even after an upgrade has replaced the file.
pid_t spawn_inspector(const Descriptor& control_socket) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, control_socket.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  std::string program = "seawalld";
  std::string command = "inspector";
  const std::array<char*, 3> arguments{program.data(), command.data(), nullptr};
  pid_t id = 0;
  const int failure =
      posix_spawn(&id, "/proc/self/exe", &actions, nullptr, arguments.data(), inspector_environment().data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw Error(fmt::format("cannot start the inspector: {}", std::strerror(failure)));
  return id;
}

}  // namespace

InspectorProcess::InspectorProcess() : InspectorProcess(make_control_sockets()) {}

InspectorProcess::InspectorProcess(std::pair<Descriptor, Descriptor> sockets)
    : socket_(std::move(sockets.first)), process_(spawn_inspector(sockets.second)) {}

InspectorProcess::~InspectorProcess() {
  end();
}

v1::InspectorReply InspectorProcess::ask(const v1::InspectorRequest& request, std::span<const int> files) {
  const bool is_sent = socket_.send(request, files);
  if (is_sent && !socket_.is_readable(kReplyTimeout))
    throw Error("the inspector did not answer within " + format_duration(kReplyTimeout));
  v1::InspectorReply reply;
  if (!is_sent || !socket_.receive(reply)) throw Error(end());
  return reply;
}

// Without CAP_KILL the signal is refused, but the closed socket ends the process too.
std::string InspectorProcess::end() {
  process_.signal(SIGKILL);
  socket_ = inspector::ControlSocket{Descriptor{}};
  while (!process_.has_ended()) std::this_thread::sleep_for(std::chrono::milliseconds{1});
  return "the inspector " + process_.describe_end();
}

}  // namespace seawall::supervisor
