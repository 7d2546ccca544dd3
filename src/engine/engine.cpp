#include "engine/engine.hpp"

namespace seawall::engine {

Engine::Engine(const config::TableSizes& sizes, rules::RuleLimiter& limiter, SharedSplices& splices,
               const Seed& seed, SubnetOwners owners, unsigned worker)
    : state_(sizes, limiter, splices, seed.derive(1), worker, owners.workers()),
      owners_(std::move(owners)),
      syns_(state_, untracked_, sampler_, seed.derive(2)) {
  for (std::uint8_t index = 0; index < kBurst; ++index) contexts_[index].index = index;
}

void Engine::begin_poll(const rules::Snapshot& policy, Instant now, BurstOutput& out) {
  state_.poll = {&policy, &out, now, second_of(now)};
  if (policy.shares_cookies) syns_.share_cookies();
}

void Engine::verify(const SolvedChallenge& pass) {
  if (state_.clients.verify({pass.client, state_.hash}, pass.service, pass.solved_at))
    state_.stats.verified.add();
}

void Engine::count_checked(std::span<const EdgeCheckResult> requests) {
  state_.poll.out->clear();
  for (const EdgeCheckResult& request : requests) {
    ServiceStats& stats = state_.stats.services[request.service];
    stats.checked[request.reason].add();
    stats.requests.add();
    if (request.unnamed) state_.count_unnamed(request.client);
    if (passes(request.reason)) continue;

    stats.refused_requests.add();
    PacketContext context;
    context.who = {request.client, state_.hash};
    state_.offenders.add(context.who, request.service, request.reason, state_.poll.second);
    state_.offenders.record_rule(context.who, request.service, request.reason, request.rule);
    if (!request.broken_limit.is_on()) continue;
    const config::Service* service = state_.poll.policy->services->with_id(request.service);
    if (service == nullptr) continue;
    state_.set_service(context, *service);
    state_.escalate_refusals(context, request.broken_limit, request.rule.rule);
  }
}

void Engine::maintain() {
  state_.poll.out->clear();
  connector_.run_timers();
  state_.translation_keeper.sweep();
  sweeper_.sweep();
  handshakes_.sweep();
  state_.escalations.sweep();
  state_.clients.sweep();
  sampler_.maintain();
}

void Engine::count_lost_hand_overs(std::size_t frames) {
  state_.stats.services[kNoService].packets[Reason::hand_over_full].add(frames);
  (state_.poll.policy->enforces_any() ? state_.stats.withheld : state_.stats.forwarded).add(frames);
}

EscalationState Engine::escalation_of(ClientId client, Scope scope, ServiceId service) {
  return state_.escalations.escalation_of({client, state_.hash}, scope, service);
}

std::size_t Engine::usage_of(ClientId client, ServiceId service, std::span<LimitUsage> usage) const {
  const config::Service* found = state_.poll.policy->services->with_id(service);
  if (found == nullptr) return 0;
  const HashedClient who{client, state_.hash};
  std::size_t size = 0;
  for (const Unit unit : kUnits) {
    for (const Scope scope : {Scope::client, Scope::subnet}) {
      const RateLimiter& limiter = unit == Unit::packets ? state_.unproven : state_.proven;
      const std::uint32_t count = limiter.count(who, *found, unit, scope);
      if (count == 0 || size == usage.size()) continue;
      usage[size++] = {service, unit, scope, count, found->limits[unit].at(scope)};
    }
  }
  return size;
}

std::size_t Engine::top_offenders(std::span<Offender, OffenderSketch::kSlots> offenders) {
  return state_.offenders.copy_to(offenders, state_.poll.second);
}

bool Engine::forget_connections(std::size_t first, std::size_t end) {
  ConnectionTable& connections = state_.connections;
  for (std::size_t bucket = first; bucket < std::min(end, connections.buckets()); ++bucket) {
    connections.visit_bucket(bucket, [&](Connection& connection) {
      if (connection.state == Connection::State::open) tracker_.forget(connection);
    });
  }
  return end < connections.buckets();
}

void Engine::restore(const Translation& entry) {
  const HashedClient who{ClientId{entry.flow.client}, state_.hash};
  state_.translation_keeper.restore(who.key(entry.flow, state_.hash), entry);
}

// The positions number the buckets of the connections, and then those of the translations.
std::optional<std::size_t> Engine::reset_spliced(std::size_t position, Spliced which) {
  constexpr std::size_t at_once = 1024;
  BurstOutput& out = *state_.poll.out;
  out.clear();
  ConnectionTable& connections = state_.connections;
  const std::size_t buckets = connections.buckets();
  if (position >= buckets) {
    const std::optional<std::size_t> next = state_.translation_keeper.reset_from(position - buckets, which);
    return next ? std::optional{buckets + *next} : std::nullopt;
  }
  const std::size_t end = std::min(position + at_once, buckets);
  for (; position < end && out.has_room_for_replies(2 * std::size_t{ConnectionTable::kWays}); ++position) {
    connections.visit_bucket(position, [&](Connection& connection) {
      if (which == Spliced::all && connection.awaits_binding()) return connector_.abort(connection, true);
      if (!connection.inspected || connection.state != Connection::State::open || !connection.is_bound())
        return;
      // Nothing more comes on it, so its entry would stay, and count among its client's open connections.
      if (Translation* entry = state_.translation_of(connection)) state_.translation_keeper.reset(*entry);
      tracker_.end(connection, Connection::State::ended);
    });
  }
  return position;
}

void Engine::clear_counts(const EscalationState& unbanned) {
  const config::Service* service = state_.poll.policy->services->with_id(unbanned.service);
  if (service == nullptr) return;
  for (RateLimiter* limiter : {&state_.proven, &state_.unproven})
    limiter->clear({unbanned.who, state_.hash}, *service, unbanned.scope);
  rules::RequestPolicy{*state_.poll.policy, state_.rule_limiter, *service, state_.poll.now}.forget_shared(
      unbanned.who, unbanned.scope);
}

void Engine::restore(const EscalationState& ban) {
  state_.escalations.restore({ban.who, state_.hash}, ban);
}

}  // namespace seawall::engine
