#include "learning/signatures.hpp"

#include "filters/filter_set.hpp"
#include "rules/rule_text.hpp"

namespace seawall::learning {
namespace {

using namespace std::chrono_literals;

// A signature is needed in a second in which it matches this much. It outlasts the pauses of a pulsing flood.
constexpr std::uint64_t kNeededMatches = 20;
constexpr Duration kUnneededFor = 1min;
// Real programs may fit a request signature, and would keep it in force by retrying.
constexpr Duration kLongestForRequests = 10min;
constexpr Duration kDiscardedFor = 1h;
constexpr std::size_t kMostEvents = 1024;

config::Rule rule_of(const Signature& signature) {
  return std::get<RequestPattern>(signature.pattern).as_rule(signature.name(), signature.services);
}

}  // namespace

std::string Signature::text() const {
  return is_for_requests() ? rules::to_toml(rule_of(*this)) : std::get<std::string>(pattern);
}

config::Filter Signature::as_filter() const {
  return {.name = name(), .match = text(), .services = services};
}

Instant Signature::expires() const {
  if (is_kept) return kNever;
  return std::min(last_needed + kUnneededFor, is_for_requests() ? made + kLongestForRequests : kNever);
}

void Signatures::add(Signature signature, Instant now) {
  has_changed_ = true;
  // What one customer has kept must not become another's.
  const auto is_same = [&](const Signature& other) {
    return !other.is_kept && other.pattern == signature.pattern;
  };
  if (const auto same = std::ranges::find_if(all_, is_same); same != all_.end()) {
    std::vector<std::string> services;
    std::ranges::set_union(same->services, signature.services, std::back_inserter(services));
    same->services = std::move(services);
    same->last_needed = now;
    return;
  }
  if (all_.size() == kMost) withdraw(std::ranges::min_element(all_, {}, &Signature::expires));
  signature.id = ++last_id_;
  signature.made = signature.last_needed = now;
  record(signature, true);
  all_.push_back(std::move(signature));
}

bool Signatures::keep(std::uint32_t id) {
  Signature& signature = *with_id(id);
  if (std::ranges::count_if(all_, &Signature::is_kept) < std::ptrdiff_t{kMostKept}) signature.is_kept = true;
  return signature.is_kept;
}

void Signatures::discard(std::uint32_t id, Instant now) {
  const auto signature = with_id(id);
  if (discarded_.size() == kMost) discarded_.pop_front();
  discarded_.emplace_back(std::move(*signature), now + kDiscardedFor);
  all_.erase(signature);
  has_changed_ = true;
}

void Signatures::restore(Signature kept) {
  last_id_ = std::max(last_id_, kept.id);
  kept.is_kept = true;
  if (all_.size() < kMostKept) all_.push_back(std::move(kept));
  has_changed_ = true;
}

bool Signatures::accounts_for(const Features& row, const config::Service& service, bool is_request) const {
  const auto fits = [&](const Signature& signature) {
    return signature.is_for_requests() == is_request && matches(signature.terms, row) &&
           std::ranges::binary_search(signature.services, service.name);
  };
  return std::ranges::any_of(all_, fits) ||
         std::ranges::any_of(discarded_, [&](const auto& entry) { return fits(entry.first); });
}

bool Signatures::maintain(const rules::Snapshot& policy, Instant now) {
  if (is_due(next_reading_, 1s, now)) {
    read_counters(now);
    for (auto signature = all_.begin(); signature != all_.end();)
      signature = now < signature->expires() ? signature + 1 : withdraw(signature);
    while (!discarded_.empty() && discarded_.front().second <= now) discarded_.pop_front();
  }
  if (std::exchange(services_, policy.services) != policy.services && !all_.empty()) has_changed_ = true;
  if (!std::exchange(has_changed_, false)) return false;
  compile();
  return true;
}

void Signatures::apply_to(rules::Snapshot& snapshot) const {
  snapshot.packet_signatures = for_packets_;
  snapshot.request_signatures = for_requests_;
}

Signatures::Iterator Signatures::withdraw(Iterator signature) {
  record(*signature, false);
  has_changed_ = true;
  return all_.erase(signature);
}

void Signatures::record(const Signature& signature, bool is_made) {
  if (events_.size() < kMostEvents) events_.push_back({signature, is_made});
}

void Signatures::read_counters(Instant now) {
  for (Signature& signature : all_) {
    std::uint64_t matches = 0;
    if (signature.is_for_requests()) {
      if (for_requests_) matches = for_requests_->matches_of(signature.name());
    } else if (const auto* entry = for_packets_ ? for_packets_->named(signature.name()) : nullptr) {
      matches = entry->counters->totals().packets;
    }
    if (matches >= signature.matches + kNeededMatches) signature.last_needed = now;
    signature.matches = matches;
  }
}

// The newest come first, since they match most.
void Signatures::compile() {
  std::vector<config::Filter> filters;
  std::vector<config::Rule> rules;
  for (auto signature = all_.rbegin(); signature != all_.rend(); ++signature)
    signature->is_for_requests() ? rules.push_back(rule_of(*signature))
                                 : filters.push_back(signature->as_filter());
  for_packets_ = filters.empty()
                     ? nullptr
                     : std::make_shared<const filters::FilterSet>(filters, *services_, for_packets_.get());
  for_requests_ = rules::RuleSet::of_signatures(rules, services_, for_requests_.get());
}

}  // namespace seawall::learning
