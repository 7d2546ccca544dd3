#include "seawall/quota/quotas.hpp"

#include <array>

namespace seawall::quota {

void PenaltyBox::add(std::string_view entry, Ttl ttl) const {
  check_entry(entry);
  quotas_->add(*state_, entry, ttl);
}

bool PenaltyBox::has(std::string_view entry) const {
  check_entry(entry);
  return quotas_->has(*state_, entry);
}

bool PenaltyBox::remove(std::string_view entry) const {
  check_entry(entry);
  return quotas_->remove(*state_, entry);
}

void RateCounter::increment(std::string_view entry, std::int64_t delta) const {
  check_entry(entry);
  check_delta(delta);
  quotas_->increment(*state_, entry, static_cast<std::uint32_t>(delta));
}

std::uint64_t RateCounter::lookup_rate(std::string_view entry, Window window) const {
  check_entry(entry);
  return quotas_->lookup_rate(*state_, entry, window);
}

std::uint64_t RateCounter::lookup_count(std::string_view entry, CountDuration duration) const {
  check_entry(entry);
  return quotas_->lookup_count(*state_, entry, duration);
}

bool RateCounter::check_rate(std::string_view entry, std::int64_t delta, Window window, Limit limit,
                             const PenaltyBox& box, Ttl ttl) const {
  return quotas_->check_rates(entry, std::array{RateCheck{*this, delta, window, limit}}, box, ttl);
}

bool RateCounter::check_rates(std::string_view entry, std::int64_t delta, Window first_window,
                              Limit first_limit, Window second_window, Limit second_limit,
                              const PenaltyBox& box, Ttl ttl) const {
  const std::array checks{RateCheck{*this, delta, first_window, first_limit},
                          RateCheck{*this, 0, second_window, second_limit}};
  return quotas_->check_rates(entry, checks, box, ttl);
}

RateCounter Quotas::counter(std::string_view name) {
  check_name("counter", name);
  return {*this, open_counter(name)};
}

PenaltyBox Quotas::box(std::string_view name) {
  check_name("box", name);
  return {*this, open_box(name)};
}

bool Quotas::check_rates(std::string_view entry, std::span<const RateCheck> checks, const PenaltyBox& box,
                         Ttl ttl) {
  constexpr std::string_view foreign = "was opened by another Quotas";
  check_entry(entry);
  if (checks.empty() || checks.size() > kMaxChecks) throw InvalidArgument("checks", "must be one or two");
  for (const RateCheck& each : checks) {
    check_delta(each.delta);
    if (each.counter.quotas_ != this) throw InvalidArgument("counter", foreign);
  }
  if (box.quotas_ != this) throw InvalidArgument("box", foreign);
  return check(entry, checks, *box.state_, ttl);
}

}  // namespace seawall::quota
