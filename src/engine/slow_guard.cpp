#include "seawall/engine/slow_guard.hpp"

namespace seawall::engine {
namespace {

// A cap frees up when the client lets go, not at a known time.
constexpr std::uint32_t kRetryAfterCap = 5;

}  // namespace

std::optional<Refusal> SlowGuard::on_open(const Arrival& arrival, table::Connection& connection) {
  if (arrival.exempt || connection.outbound) return std::nullopt;
  const policy::SlowLimits& limits = arrival.service->slow;
  // One that is picked up is counted, but never cut for it.
  if (const auto scope = state_.clients.take(arrival.who, Holding::open,
                                             connection.picked_up ? policy::Cap{} : limits.open)) {
    return Refusal::too_many(scope == Scope::client ? Reason::client_open : Reason::subnet_open,
                             kRetryAfterCap);
  }
  connection.counted = true;
  connection.silent = !connection.picked_up && arrival.role != policy::PortRole::other;
  state_.connections.detail_of(connection).deadline = after(limits.header_timeout);
  return std::nullopt;
}

std::optional<Refusal> SlowGuard::on_progress(const Arrival& arrival, table::Connection& connection,
                                              const Progress& progress) {
  if (!connection.counted) return std::nullopt;
  const policy::SlowLimits& limits = arrival.service->slow;
  table::ConnectionDetail& detail = state_.connections.detail_of(connection);
  const wire::HttpFramer& framer = connection.http;

  detail.body_size = (progress.began ? 0 : detail.body_size) + progress.body_bytes;
  const bool too_large = detail.body_size > limits.max_body ||
                         framer.body_ahead(detail.http) > limits.max_body - detail.body_size;
  if (limits.max_body != 0 && too_large) {
    return Refusal::answering(Reason::body_too_large, Referral::Answer::body_too_large);
  }
  if (!framer.in_head() && !framer.in_body()) {
    finish(connection, arrival.who);
    return std::nullopt;
  }

  connection.origin_full = false;
  if (framer.in_head()) {
    if (progress.began) detail.deadline = after(limits.header_timeout);
  } else if (progress.head_ended || !limits.min_body_rate.is_on()) {
    detail.deadline = after(limits.body_timeout);
  } else if (detail.deadline != kNever) {
    // Each byte buys time, but no more than the timeout can be saved up.
    const policy::Rate& rate = limits.min_body_rate;
    const auto earned =
        std::chrono::milliseconds{progress.body_bytes * rate.window_seconds * 1000 / rate.count};
    detail.deadline =
        std::min(detail.deadline + std::min<std::chrono::milliseconds>(earned, std::chrono::days{1}),
                 after(limits.body_timeout));
  }

  if (connection.unfinished) return std::nullopt;
  if (const auto scope = state_.clients.take(arrival.who, Holding::unfinished, limits.unfinished)) {
    return Refusal::too_many(scope == Scope::client ? Reason::client_unfinished : Reason::subnet_unfinished,
                             kRetryAfterCap);
  }
  connection.unfinished = true;
  return std::nullopt;
}

void SlowGuard::finish(table::Connection& connection, const Identity& who) {
  if (connection.unfinished) state_.clients.give_back(who, Holding::unfinished);
  connection.unfinished = false;
}

void SlowGuard::release(table::Connection& connection) {
  if (!connection.counted) return;
  const Identity who = state_.identity_of(connection);
  finish(connection, who);
  state_.clients.give_back(who, Holding::open);
  connection.counted = false;
}

std::optional<Cut> SlowGuard::overdue(table::Connection& connection, const policy::Destination& destination) {
  if (!connection.counted) return std::nullopt;
  const wire::HttpFramer& framer = connection.http;
  if (connection.silent || (connection.unfinished && (framer.in_head() || framer.in_body()))) {
    Instant& deadline = state_.connections.detail_of(connection).deadline;
    if (connection.origin_full) deadline = after(destination.service->slow.body_timeout);
    if (state_.turn.now < deadline) return std::nullopt;
    return framer.in_body() ? Cut::slow_body : Cut::slow_header;
  }

  // A tunnel, TLS and a request that still awaits its answer may all be quiet for good reasons.
  const Duration timeout = destination.service->slow.idle_timeout;
  const bool at_rest = destination.role == policy::PortRole::http && framer.between_requests() &&
                       connection.acked != connection.request_ack;
  const bool idle =
      timeout != Duration::zero() && state_.turn.now >= instant_of(connection.last_seen + 1) + timeout;
  return at_rest && idle ? std::optional{Cut::idle} : std::nullopt;
}

}  // namespace seawall::engine
