#include "supervisor/bypass_controller.hpp"

#include <fmt/core.h>

#include <utility>

#include "api/request_error.hpp"
#include "base/files.hpp"
#include "supervisor/kernel_bypass.hpp"

namespace seawall::supervisor {
namespace {

using dataplane::WorkerMode;

constexpr std::string_view kMaintenanceFile = "bypass";
// A sleeping lcore may miss a heartbeat or two.
constexpr unsigned kMissedBeatsWhenStuck = 4;
constexpr std::array kSideNames{"outside", "inside"};

}  // namespace

BypassController::BypassController(dataplane::Dataplane& dataplane, const state::Store& store,
                                   SupervisorSharedState& shared_state, SharedFallbackRule& shared_rule)
    : dataplane_(dataplane),
      store_(store),
      shared_state_(shared_state),
      ports_(*store.state()->config->ports),
      state_dir_(store.state()->config->state_dir),
      polls_at_beat_(dataplane.workers() + dataplane.slow_paths()),
      mirror_(Clock::now()),
      maintenance_(in_maintenance(state_dir_)),
      config_(store.state()->config),
      shared_rule_(shared_rule) {
  update_fallback();
  dataplane_.set_worker_mode(WorkerMode::discard);
}

bool BypassController::in_maintenance(const std::filesystem::path& state_dir) {
  return std::filesystem::exists(state_dir / kMaintenanceFile);
}

void BypassController::take_wire() {
  const std::lock_guard lock{wire_mutex_};
  has_wire_ = true;
  if (!ports_.routing) mirror_.update({dataplane_.has_link(0), dataplane_.has_link(1)}, Clock::now());
  // These ports may have been in line before.
  if (ports_.routing && has_kernel_bypass(ports_)) close_kernel_bypass(ports_);
  switch_wire({maintenance_ ? Wire::bypass : Wire::filter});
  ++shared_state_.heartbeats;
  shared_state_.phase = Phase::running;
}

void BypassController::leave_wire() noexcept {
  const std::lock_guard lock{wire_mutex_};
  if (!std::exchange(has_wire_, false)) return;
  try {
    hold_link(std::nullopt);
    switch_wire(*fallback());
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  shared_state_.phase = Phase::stopping;
}

bool BypassController::set_maintenance(bool on) {
  const std::lock_guard lock{wire_mutex_};
  if (!has_wire_) throw api::RequestError(api::RequestError::Cause::conflict, "the daemon is stopping");
  const bool before = maintenance_;
  maintenance_ = on;
  update_fallback();
  // What the workers know of connections went stale while they saw no packets.
  if (!on && shared_state_.wire != Wire::filter) dataplane_.forget_connections();
  switch_wire({on ? Wire::bypass : Wire::filter});
  return before;
}

std::optional<std::string> BypassController::store_maintenance() {
  const std::lock_guard lock{wire_mutex_};
  const std::filesystem::path file = state_dir_ / kMaintenanceFile;
  try {
    if (maintenance_ && !in_maintenance(state_dir_)) replace_file(file, "");
    if (!maintenance_ && in_maintenance(state_dir_) && std::filesystem::remove(file)) sync_directory_of(file);
  } catch (const std::exception& error) {
    return error.what();
  }
  return std::nullopt;
}

// The workers stop before the kernel starts, and the other way round: a short gap does less harm than frames
// that arrive twice.
void BypassController::switch_wire(const FallbackRule& rule) {
  const Wire wire = rule.wire;
  if (wire == shared_state_.wire) return;
  const bool by_kernel = has_kernel_bypass(ports_) && !ports_.routing;
  // While the ports are still ours. The second time is for what was spliced meanwhile.
  if (wire != Wire::filter) dataplane_.reset_spliced_connections();
  if (by_kernel && wire != Wire::bypass) close_kernel_bypass(ports_);
  const WorkerMode unfiltered =
      wire == Wire::bypass && !by_kernel ? WorkerMode::forward : WorkerMode::discard;
  dataplane_.set_worker_mode(wire == Wire::filter ? WorkerMode::filter : unfiltered);
  if (wire != Wire::filter) dataplane_.reset_spliced_connections();
  shared_state_.wire = Wire::unknown;
  if (by_kernel && rule.forwards()) open_kernel_bypass(ports_, rule);
  shared_state_.wire = wire;
}

void BypassController::update_fallback() {
  const std::lock_guard lock{rule_mutex_};
  const std::shared_ptr<const state::State> state = store_.state();
  const FallbackRule rule = fallback_for(*state->config, state->snapshot, maintenance_);
  const bool reloaded = std::exchange(config_, state->config) != state->config;
  if (std::exchange(decided_, rule) != rule || reloaded) {
    fallback_ = std::make_shared<const FallbackRule>(with_filter(rule, *state->snapshot.services));
    shared_rule_.store(*fallback_);
    shared_state_.fallback = fallback_->wire;
  }
  if (reloaded) ++shared_state_.reloads;
}

std::shared_ptr<const FallbackRule> BypassController::fallback() const {
  const std::lock_guard lock{rule_mutex_};
  return fallback_;
}

// It takes no lock, so only a stuck lcore or a stuck process can stop the heartbeats.
void BypassController::send_heartbeat() {
  const auto polls = [&](unsigned lcore) { return dataplane_.lcore_stats(lcore).polls.value(); };
  const unsigned workers = dataplane_.workers();
  for (unsigned lcore = 0; lcore < polls_at_beat_.size(); ++lcore) {
    if (polls(lcore) != polls_at_beat_[lcore]) continue;
    if (++missed_beats_ < kMissedBeatsWhenStuck) return;
    return shared_state_.fault.set(lcore < workers ? fmt::format("worker{}", lcore)
                                                   : fmt::format("slow_path{}", lcore - workers));
  }
  for (unsigned lcore = 0; lcore < polls_at_beat_.size(); ++lcore) polls_at_beat_[lcore] = polls(lcore);
  if (std::exchange(missed_beats_, 0) >= kMissedBeatsWhenStuck) shared_state_.fault.set("");
  ++shared_state_.heartbeats;
}

void BypassController::mirror_links(Instant now) {
  const std::lock_guard lock{wire_mutex_};
  if (!has_wire_ || !ports_.propagate_link) return;
  hold_link(mirror_.update({dataplane_.has_link(0), dataplane_.has_link(1)}, now));
}

void BypassController::hold_link(std::optional<std::size_t> port) {
  const std::optional<std::size_t> before = std::exchange(held_link_, port);
  if (before == port) return;
  if (before) {
    log_info(fmt::format("event=link_released port={}", kSideNames[*before]));
    dataplane_.set_link(*before, true);
  }
  if (port) {
    log_warning(
        fmt::format("event=link_lost port={} holding_down={}", kSideNames[1 - *port], kSideNames[*port]));
    dataplane_.set_link(*port, false);
  }
}

}  // namespace seawall::supervisor
