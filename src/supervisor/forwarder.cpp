#include "supervisor/forwarder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>

#include <thread>

#include "dataplane/port.hpp"
#include "supervisor/claims.hpp"
#include "supervisor/reporting.hpp"
#include "supervisor/unix_address.hpp"

namespace seawall::supervisor {
namespace {

using dataplane::Port;

constexpr Duration kForwarderStartTimeout = std::chrono::seconds{20};
constexpr Duration kLinkTimeout = std::chrono::seconds{10};
constexpr Duration kSendTimeout = std::chrono::seconds{1};
constexpr timeval kSocketTimeout{.tv_sec = 2};
constexpr std::size_t kMaxPathInSocketName = 80;
// After so many empty polls the loop sleeps, for less time than a receive queue takes to fill.
constexpr unsigned kPollsBeforeSleep = 1000;
constexpr std::chrono::microseconds kIdleSleep{20};

std::atomic<bool> forwarder_must_stop = false;

Descriptor stream_socket() {
  Descriptor opened{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(opened.get(), SOL_SOCKET, option, &kSocketTimeout, sizeof kSocketTimeout);
  return opened;
}

// Any local user can bind or reach an abstract socket, so this returns 0 for another user's process.
pid_t trusted_peer(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return 0;
  return peer.uid == geteuid() || peer.uid == 0 ? peer.pid : 0;
}

Descriptor connect_to(const UnixAddress& address) {
  Descriptor connection = stream_socket();
  return connect(connection.get(), address.get(), address.size()) == 0 ? std::move(connection) : Descriptor{};
}

// Sends the rule to each process that connects, on a thread that runs until the process ends.
void serve_rule(const std::string& name, const FallbackRule& rule) {
  Descriptor listener = stream_socket();
  const UnixAddress address{name};
  if (bind(listener.get(), address.get(), address.size()) != 0 || listen(listener.get(), SOMAXCONN) != 0)
    throw Error(fmt::format("cannot listen on {}: {}", name, std::strerror(errno)));
  std::thread{[listener = std::move(listener), bytes = rule.to_bytes()] {
    while (true) {
      const Descriptor client{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
      if (trusted_peer(client) != 0) send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
  }}.detach();
}

// Returns how many frames it received.
std::size_t move_frames(const Port& from, const Port& to, const auto& passes) {
  std::array<rte_mbuf*, 64> burst;
  std::size_t received = 0;
  for (const dataplane::Queue& queue : from.receive_queues()) {
    const std::span frames{burst.data(), queue.receive(burst)};
    std::size_t kept = 0;
    for (rte_mbuf* frame : frames) passes(frame) ? void(frames[kept++] = frame) : rte_pktmbuf_free(frame);
    const std::span passed = frames.first(kept);
    if (kept > 0) dataplane::free_all(passed.subspan(to.send_queues().front().send(passed)));
    received += frames.size();
  }
  return received;
}

// A rule that does not forward discards what arrives.
void forward_until(Instant end, const Port& outside, const Port& inside, const FallbackRule& rule) {
  const auto accepted_by = [&](const std::vector<BpfProgram>& programs) {
    return [&](rte_mbuf* frame) {
      return rule.is_partial() ? accepts(programs, dataplane::bytes_of(frame)) : rule.forwards();
    };
  };
  for (unsigned idle = 0; !forwarder_must_stop && (end == kNever || Clock::now() < end);) {
    const std::size_t received = move_frames(outside, inside, accepted_by(rule.filter.from_outside)) +
                                 move_frames(inside, outside, accepted_by(rule.filter.from_inside));
    idle = received > 0 ? 0 : std::min(idle + 1, kPollsBeforeSleep);
    if (idle == kPollsBeforeSleep) std::this_thread::sleep_for(kIdleSleep);
  }
}

// `pool` is the other port's: a driver may return all of a send queue's buffers to one pool.
bool try_send(const Port& port, rte_mempool* pool, Bytes frame) {
  rte_mbuf* mbuf = rte_pktmbuf_alloc(pool);
  if (mbuf == nullptr) return false;
  std::memcpy(rte_pktmbuf_append(mbuf, static_cast<std::uint16_t>(frame.size())), frame.data(), frame.size());
  if (port.send_queues().front().send({&mbuf, 1}) == 1) return true;
  rte_pktmbuf_free(mbuf);
  return false;
}

void send_all(const Port& port, rte_mempool* pool, std::span<const SpliceResets::Frame> frames) {
  for (const SpliceResets::Frame& frame : frames) {
    for (const Instant deadline = Clock::now() + kSendTimeout; !try_send(port, pool, frame.bytes());) {
      if (Clock::now() > deadline) return;
    }
  }
}

// It forwards by the rule between the resets and their repetition.
void reset_twice(const SpliceResets& resets, const Port& outside, const Port& inside,
                 const FallbackRule& rule) {
  // A card that has just been opened is still negotiating, and a bond does so only while it is polled.
  for (const Instant deadline = Clock::now() + kLinkTimeout;
       !(outside.has_link() && inside.has_link()) && !forwarder_must_stop && Clock::now() < deadline;)
    forward_until(Clock::now() + std::chrono::milliseconds{10}, outside, inside, {Wire::shut});
  const auto send_and_drain = [&](const FallbackRule& meanwhile) {
    send_all(inside, outside.pool(), resets.frames(net::Toward::origin));
    send_all(outside, inside.pool(), resets.frames(net::Toward::client));
    forward_until(Clock::now() + SpliceResets::kDrainTime, outside, inside, meanwhile);
  };
  send_and_drain({Wire::shut});
  if (!rule.forwards()) return;
  forward_until(Clock::now() + SpliceResets::kRepeatAfter, outside, inside, rule);
  send_and_drain(rule);
}

}  // namespace

Forwarder::Forwarder(const config::Config& config)
    : ports_(*config.ports), old_lock_(config.state_dir / "forwarder.lock") {
  ports_.workers = ports_.slow_paths = 1;
  const std::string path = std::filesystem::absolute(config.state_dir / "").lexically_normal();
  socket_name_ =
      "@seawall/forwarder" + path.substr(path.size() - std::min(path.size(), kMaxPathInSocketName));
}

std::optional<FallbackRule> Forwarder::rule() const {
  if (lock_holder(old_lock_) != 0) return FallbackRule{Wire::bypass};
  const Descriptor connection = connect_to(UnixAddress{socket_name_});
  if (trusted_peer(connection) == 0) return std::nullopt;
  std::string bytes;
  std::array<char, 1 << 14> block{};
  for (ssize_t size = 0; (size = read(connection.get(), block.data(), block.size())) > 0;)
    bytes.append(block.data(), static_cast<std::size_t>(size));
  return FallbackRule::from_bytes(bytes);
}

void Forwarder::start(const FallbackRule& rule, const SpliceResets& resets) {
  if (resets.empty() && this->rule() == rule) return;
  spawn(rule, resets);
  report("info", fmt::format("event=forwarder pid={}", child_->id()));
}

void Forwarder::send(const SpliceResets& resets) {
  spawn({Wire::shut}, resets);
  for (const Instant deadline = Clock::now() + kLinkTimeout + 2 * kSendTimeout;
       !child_->has_ended() && Clock::now() < deadline;)
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  stop();
}

void Forwarder::spawn(const FallbackRule& rule, const SpliceResets& resets) {
  stop();
  const auto shared_state = make_process_shared<SupervisorSharedState>();
  child_.emplace([&] { return run(rule, resets, *shared_state); });
  for (const Instant deadline = Clock::now() + kForwarderStartTimeout;
       shared_state->phase != Phase::running;) {
    if (Clock::now() > deadline) child_->signal(SIGKILL);
    if (child_->has_ended() && shared_state->phase != Phase::running)
      throw Error(fmt::format("the forwarder {}: {}", child_->describe_end(), shared_state->fault.get()));
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
}

void Forwarder::stop() {
  stop_holder(old_lock_, [this] { return lock_holder(old_lock_); });
  stop_holder(socket_name_, [this] { return trusted_peer(connect_to(UnixAddress{socket_name_})); });
  if (child_ && child_->has_ended()) child_.reset();
}

int Forwarder::run(const FallbackRule& rule, const SpliceResets& resets,
                   SupervisorSharedState& shared_state) const try {
  setsid();
  prctl(PR_SET_NAME, "seawall-bypass");
  serve_rule(socket_name_, rule);
  const dataplane::Eal eal{ports_};
  Port outside{ports_.outside, {.mtu = ports_.mtu}};
  std::optional<Port> second;
  Port& inside =
      ports_.routing ? outside : second.emplace(ports_.inside, dataplane::PortRequest{.mtu = ports_.mtu});

  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { forwarder_must_stop = true; });
  std::signal(SIGHUP, SIG_IGN);
  mask_operator_signals(SIG_UNBLOCK);
  // Whoever reads the supervisor's output to its end must not have to wait for the forwarder.
  const Descriptor null{open("/dev/null", O_RDWR)};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), stream);

  shared_state.phase = Phase::running;
  if (!resets.empty()) reset_twice(resets, outside, inside, rule);
  if (rule.forwards()) forward_until(kNever, outside, inside, rule);
  // Each port's queues hold buffers of the other's pool.
  outside.close();
  inside.close();
  return 0;
} catch (const std::exception& error) {
  shared_state.fault.set(error.what());
  return 1;
}

}  // namespace seawall::supervisor
