#include "rules/rule_limiter.hpp"

#include "rules/request_key.hpp"

namespace seawall::rules {
namespace {

// No wait helps, so the client is told what a blocked one is.
constexpr quota::LimitDecision kDenied{.allowed = false, .reset = std::chrono::seconds{60}};

unsigned workers_of(const config::Config& config) {
  return config.ports ? config.ports->workers : 1;
}

}  // namespace

RuleLimiter::RuleLimiter(const config::Config& config)
    : seed_{quota::digest_of({}, config.quota.setup.secret, 1),
            quota::digest_of({}, config.quota.setup.secret, 2)},
      has_fleet_(config.quota.setup.fleet.has_value()),
      rule_counts_(config.quota.setup.rule_keys, has_fleet_ ? workers_of(config) : 0, Seed::random()),
      excess_(workers_of(config)) {}

// The key of a request that supplies no part of it.
quota::Digest RuleLimiter::address_key(const config::Rule& rule, ClientId client) const {
  return keys_of(rule, http::RequestHead{""}, client, seed_).by_first;
}

void RuleLimiter::list_charges(const RuleMatch& match, const Request& request, bool challengeable,
                               Charges& charges) const {
  for (const config::Rule* rule : match.limited) {
    if (rule->action == config::RuleAction::challenge && !challengeable) continue;
    const RequestKeys keys = keys_of(*rule, request.head, request.from.client, seed_, request.ja4);
    // A key to which the request adds nothing would be shared by all of a proxy's users.
    if (!request.from.is_known && rule->limit.is_on() &&
        keys.by_first == address_key(*rule, request.from.client)) {
      continue;
    }
    charges.push_back({rule, keys.by_first});
    if (keys.by_last != keys.by_first) charges.push_back({rule, keys.by_last});
  }
}

RuleVerdict RuleLimiter::apply(const Charges& charges, const Request& request, Instant now) {
  // Looking first keeps a request that one rule refuses from spending another's allowance.
  const RuleVerdict refusal = charges.size() > 1 ? longest_refusal(charges, now) : RuleVerdict{};
  if (refusal.refuses()) {
    excess_.add(refusal.rule->id, request.worker);
    return refusal;
  }

  RuleVerdict verdict;
  for (const Charge& charge : charges) {
    const config::Rule& rule = *charge.rule;
    const quota::LimitDecision grant = take(charge, now, request.worker, request.ask_fleet);
    const bool delayed = !grant.allowed && rule.action == config::RuleAction::delay;
    const Duration hold = delayed ? rule.hold : grant.wait;
    if (!grant.allowed || hold > Duration::zero()) excess_.add(rule.id, request.worker);
    if (rule.observe) continue;
    if (!grant.allowed && !delayed)
      return {&rule, grant, {}, rule.limit.is_on() && !waits_for_fleet(rule), charge.key};
    if (hold > Duration::zero() && !request.can_hold)
      return {&rule, {.allowed = false, .reset = grant.reset}};
    verdict.hold = std::max(verdict.hold, hold);
    if (rule.limit.is_on() && (verdict.rule == nullptr || grant.remaining < verdict.grant.remaining)) {
      verdict.rule = &rule;
      verdict.grant = {.remaining = grant.remaining, .reset = grant.reset};
    }
  }
  return verdict;
}

RuleVerdict RuleLimiter::longest_refusal(const Charges& charges, Instant now) const {
  RuleVerdict longest;
  for (const Charge& charge : charges) {
    const config::Rule* rule = charge.rule;
    if (rule->observe || rule->action == config::RuleAction::delay) continue;
    const quota::LimitDecision grant = peek(charge, now);
    if (!grant.allowed && (!longest.refuses() || grant.reset > longest.grant.reset))
      longest = {rule, grant, {}, rule->limit.is_on(), charge.key};
  }
  return longest;
}

quota::LimitDecision RuleLimiter::peek(const Charge& charge, Instant now) const {
  if (charge.rule->action == config::RuleAction::deny) return kDenied;
  return rule_counts_.counts().peek(charge.key, charge.rule->allowance(), now);
}

// Whether the rule refuses every request until Redis is back.
bool RuleLimiter::waits_for_fleet(const config::Rule& rule) const {
  return rule.scope == config::RuleScope::fleet && has_fleet_ &&
         rule.fallback == config::RuleFallback::refuse &&
         !rule_counts_.fleet_reachable.load(std::memory_order_relaxed);
}

quota::LimitDecision RuleLimiter::take(const Charge& charge, Instant now, unsigned worker,
                                       const AskFleet* ask_fleet) {
  const config::Rule& rule = *charge.rule;
  if (rule.action == config::RuleAction::deny) return kDenied;
  const quota::Allowance allowance = rule.allowance();
  if (rule.scope == config::RuleScope::node || !has_fleet_)
    return rule_counts_.counts().take(charge.key, allowance, now);

  if (ask_fleet != nullptr) {
    if (const auto grant = (*ask_fleet)(charge.key, allowance, now)) return *grant;
  }
  if (waits_for_fleet(rule)) return {.allowed = false, .reset = std::chrono::seconds{1}};
  const quota::LimitDecision grant = rule_counts_.counts().take(charge.key, allowance, now);
  if (grant.allowed) rule_counts_.queue_increment(worker, {charge.key, allowance, now});
  return grant;
}

std::vector<RuleCount> RuleLimiter::used_up_by_address(const RuleSet& rules, ClientId client,
                                                       Instant now) const {
  std::vector<RuleCount> counts;
  for (const config::Rule& rule : rules.all()) {
    const RuleCount count{rule.id, address_key(rule, client)};
    if (is_used_up(rules, count, now)) counts.push_back(count);
  }
  return counts;
}

bool RuleLimiter::is_used_up(const RuleSet& rules, RuleCount count, Instant now) const {
  const config::Rule* rule = rules.find(count.rule);
  return rule != nullptr && rule->limit.is_on() && !rule->observe && !peek({rule, count.key}, now).allowed;
}

void RuleLimiter::forget(const RuleSet& rules, RuleCount count, Instant now) {
  const config::Rule* rule = rules.find(count.rule);
  if (rule == nullptr || !rule->limit.is_on()) return;
  rule_counts_.counts().clear(count.key);
  if (rule->scope == config::RuleScope::fleet && has_fleet_)
    rule_counts_.queue_increment(RuleSet::kNotAWorker, {count.key, rule->allowance(), now, 0, true});
}

}  // namespace seawall::rules
