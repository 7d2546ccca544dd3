#pragma once

#include "seawall/engine/places.hpp"
#include "seawall/engine/strays.hpp"

namespace seawall::engine {

// Fetches the table lines that one burst's packets are likely to need, each step from what the last has
// brought in. It changes nothing, so a wrong guess costs only time.
class Prefetcher {
 public:
  Prefetcher(WorkerState& state, const Strays& strays, const Arrival* arrivals)
      : state_(state), strays_(strays), arrivals_(arrivals) {}

  void add(std::size_t place);
  // All places before `front` have been added. Returns those whose lines have had time to arrive.
  Places advance(std::ptrdiff_t front);
  bool is_busy() const { return !unreturned_.empty(); }

 private:
  static constexpr std::array kScopes{Scope::client, Scope::subnet};

  void for_tcp(std::size_t place);
  void for_refusal(const Arrival& arrival) const;
  void for_opening(std::size_t place);

  WorkerState& state_;
  const Strays& strays_;
  const Arrival* arrivals_;
  Places unreturned_;
  Places awaiting_ban_;
  Places awaiting_offence_;
  Places awaiting_connection_;
  Places awaiting_half_open_;
  Places awaiting_subnet_;
  Places awaiting_counters_;
};

[[gnu::always_inline]] inline void Prefetcher::add(std::size_t place) {
  const Arrival& arrival = arrivals_[place];
  unreturned_.add(place);
  if (state_.ladder.may_ban(arrival.who)) [[unlikely]] {
    state_.ladder.prefetch_bans(arrival.who);
    awaiting_ban_.add(place);
  }
  if (arrival.packet.kind == wire::Kind::tcp) {
    state_.connections.prefetch(arrival.flow_key);
    if (state_.ladder.is_lately_over(arrival.who) && arrival.packet.payload_size > 0) [[unlikely]] {
      state_.ladder.prefetch_offence(arrival.who);
      for (const Scope scope : kScopes) state_.clients.prefetch(arrival.who, scope);
      awaiting_offence_.add(place);
    }
    return awaiting_connection_.add(place);
  }
  state_.unproven.prefetch(arrival, Unit::packets);
  if (strays_.may_answer_origin(arrival.who)) state_.half_open.prefetch(strays_.answer_key(arrival));
  if (arrival.gauge(Flood::stray).is_spent()) state_.clients.prefetch(arrival.who, Scope::client);
}

[[gnu::always_inline]] inline Places Prefetcher::advance(std::ptrdiff_t front) {
  const auto due = [&](Places& places, int slices_behind) {
    return places.take_before(front - slices_behind * kStride);
  };
  for (const std::size_t place : due(awaiting_ban_, 1))
    state_.ladder.prefetch_ban_entries(arrivals_[place].who);
  for (const std::size_t place : due(awaiting_offence_, 1)) for_refusal(arrivals_[place]);
  for (const std::size_t place : due(awaiting_connection_, 1)) for_tcp(place);
  for (const std::size_t place : due(awaiting_half_open_, 2)) for_opening(place);
  for (const std::size_t place : due(awaiting_subnet_, 3))
    state_.clients.prefetch_entry(arrivals_[place].who, Scope::subnet);
  due(awaiting_counters_, 3);
  // Packets keep their order, so one that needs longer holds up those behind it.
  const std::ptrdiff_t first_unready = (awaiting_subnet_ | awaiting_counters_).first();
  return unreturned_.take_before(std::min(front - 2 * kStride, first_unready - kStride));
}

// What the first lines, now in the cache, point to.
[[gnu::always_inline]] inline void Prefetcher::for_tcp(std::size_t place) {
  const Arrival& arrival = arrivals_[place];
  const wire::Packet& packet = arrival.packet;
  if (packet.is_syn()) {
    state_.unproven.prefetch(arrival, Unit::connections);
    if (!arrival.gauge(Flood::syns).is_spent()) return state_.half_open.prefetch(arrival.flow_key);
    state_.clients.prefetch(arrival.who, Scope::client);
    if (!arrival.can_be_answered()) state_.repeats.prefetch(arrival);
  } else if (!state_.connections.prefetch_entry(arrival.flow_key)) {
    state_.half_open.prefetch(arrival.flow_key);
    state_.clients.prefetch(arrival.who, Scope::client);
    awaiting_half_open_.add(place);
  } else if (packet.payload_size > 0) {
    state_.proven.prefetch(arrival,
                           arrival.role == policy::PortRole::http ? Unit::requests : Unit::tls_records);
    for (const std::size_t line : {0, 1, 2}) prefetch_line(packet.payload().data() + line * kCacheLine);
    if (state_.is_challenging(arrival)) state_.clients.prefetch_pass(arrival.who, arrival.service->id);
  }
}

inline void Prefetcher::for_refusal(const Arrival& arrival) const {
  state_.ladder.prefetch_offence_entry(arrival.who);
  for (const Scope scope : kScopes) state_.clients.prefetch_entry(arrival.who, scope);
}

// Opening a connection touches several more tables, which is worth preparing only if it is likely.
[[gnu::always_inline]] inline void Prefetcher::for_opening(std::size_t place) {
  const Arrival& arrival = arrivals_[place];
  if (state_.half_open.find(arrival.flow_key, state_.turn.second) == nullptr) {
    state_.unproven.prefetch(arrival, Unit::packets);
    return awaiting_counters_.add(place);
  }
  const table::Connection& slot = state_.connections.likely_claim(arrival.flow_key, state_.turn.second);
  prefetch_line(&slot);
  prefetch_line(&state_.connections.detail_of(slot));
  state_.proven.prefetch(arrival, Unit::connections);
  state_.clients.prefetch_entry(arrival.who, Scope::client);
  state_.clients.prefetch(arrival.who, Scope::subnet);
  awaiting_subnet_.add(place);
}

}  // namespace seawall::engine
