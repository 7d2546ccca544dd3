#include "seawall/engine/limiter.hpp"

namespace seawall::engine {

std::optional<Excess> Limiter::charge_seldom(const Arrival& arrival, Charge charge) {
  return this->charge(arrival, charge);
}

std::optional<Excess> Limiter::foresee(const Arrival& arrival, Charge charge) const {
  for (const Scope scope : {Scope::client, Scope::subnet}) {
    const policy::Rate& limit = arrival.service->limits[charge.unit].at(scope);
    const std::uint32_t sum =
        count(arrival.who, *arrival.service, charge.unit, scope, turn_.second) + charge.amount;
    if (limit.is_on() && sum > limit.count) return Excess{charge.unit, scope, limit, sum, charge.amount};
  }
  return std::nullopt;
}

std::uint32_t Limiter::add(const Arrival& arrival, Charge charge, Scope scope, const policy::Rate& rate) {
  return table_.add(arrival.who.key(scope, salt_of(*arrival.service, charge.unit, charge.lane)),
                    rate.window_at(turn_.second), charge.amount);
}

std::uint32_t Limiter::count(const Identity& who, const policy::Service& service, Unit unit, Scope scope,
                             std::uint32_t second) const {
  const policy::Rate& limit = service.limits[unit].at(scope);
  if (!limit.is_on()) return 0;
  return table_.count(who.key(scope, salt_of(service, unit, Lane::main)), limit.window_at(second));
}

void Limiter::clear(const Identity& who, const policy::Service& service, Scope scope) {
  for (const Unit unit : kUnits) {
    const policy::Rate& limit = service.limits[unit].at(scope);
    if (limit.is_on()) table_.clear(who.key(scope, salt_of(service, unit, Lane::main)), window_of(limit));
  }
}

std::uint32_t Limiter::longer_window_of(const policy::Rate& rate) const {
  return rate.window_at(turn_.second);
}

void Limiter::record_rate(Charge charge, std::uint32_t count) {
  if (!describes_[charge.unit] || charge.lane != Lane::main) return;
  RateHistogram& histogram = stats_.client_rates[charge.unit];
  const std::size_t last = RateHistogram::step_of(count);
  for (std::size_t step = RateHistogram::step_of(count - charge.amount) + 1; step <= last; ++step) {
    histogram.reached[step].add();
  }
}

}  // namespace seawall::engine
