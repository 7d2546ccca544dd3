#include "fallback.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>

#include <thread>

#include "forwarder.hpp"
#include "reporting.hpp"
#include "seawall/base/error.hpp"
#include "seawall/supervisor/kernel_bypass.hpp"

namespace seawall::supervisor {
namespace {

constexpr Duration kForwarderStart = std::chrono::seconds{20};

// Whoever reads the supervisor's output to its end must not wait for the forwarder.
void let_go_of_output() {
  const Descriptor null{open("/dev/null", O_RDWR)};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), stream);
}

}  // namespace

Fallback::Fallback(const policy::Config& config)
    : ports_(*config.ports), tenancy_(config.state_dir, "forwarder") {}

bool Fallback::needs_ports() const {
  return !has_kernel_bypass(ports_);
}

void Fallback::set(Wire wire) {
  if (!needs_ports()) return wire == Wire::bypass ? open_kernel_bypass(ports_) : close_kernel_bypass(ports_);
  if (wire != Wire::bypass) return release_ports();
  if (!tenancy_.is_taken()) start_forwarder();
}

void Fallback::release_ports() {
  tenancy_.evict();
  if (forwarder_ && forwarder_->has_ended()) forwarder_.reset();
}

void Fallback::start_forwarder() {
  release_ports();
  const Board::Shared board = Board::create();
  forwarder_.emplace([&] { return run_forwarder(*board); });
  for (const Instant deadline = Clock::now() + kForwarderStart; board->phase != Phase::running;) {
    if (Clock::now() > deadline) forwarder_->signal(SIGKILL);
    if (forwarder_->has_ended()) {
      throw Error(fmt::format("the forwarder {}: {}", forwarder_->describe_end(), board->trouble.get()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
  report("info", fmt::format("event=forwarder pid={}", forwarder_->id()));
}

int Fallback::run_forwarder(Board& board) const {
  setsid();
  prctl(PR_SET_NAME, "seawall-bypass");
  try {
    const Descriptor claim = tenancy_.take();
    forward_blindly(ports_, [&] {
      let_go_of_output();
      board.phase = Phase::running;
    });
    return 0;
  } catch (const std::exception& error) {
    board.trouble.set(error.what());
    return 1;
  }
}

}  // namespace seawall::supervisor
