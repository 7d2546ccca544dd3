#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "admin/calls/fields.hpp"
#include "admin/calls/filters.hpp"
#include "admin/networks.hpp"
#include "filters/filter_set.hpp"
#include "rules/request_policy.hpp"
#include "rules/rule_text.hpp"

namespace seawall::admin {
namespace {

using config::RuleAction;
using engine::EscalationState;
using Level = engine::EscalationLevel;
using tables::ListEntry;
using tables::Listing;

constexpr std::size_t kHistoryShown = 30;
constexpr int kServicesShown = 20;

// What the node knows of an address, as far as that bears on the selection.
struct AddressFacts {
  AddressFacts(const Call& call, const Selection& selected, Address asked);

  Node& node;
  Instant now;
  const Selection& selection;
  Address address;
  const rules::Snapshot& snapshot = selection.snapshot();
  dataplane::AddressReport report;         // The highest escalation comes first.
  std::vector<ListEntry> entries;          // The one that lasts longest comes first.
  std::vector<engine::Offender> refusals;  // At each service.
  std::vector<rules::RuleCount> used_up;   // By its address.
};

AddressFacts::AddressFacts(const Call& call, const Selection& selected, Address asked)
    : node(call.node), now(call.now), selection(selected), address(asked) {
  std::vector<ServiceId> services;
  for (const config::Service* service : selection.services()) services.push_back(service->id);
  report = node.dataplane.inspect(address, services);
  std::erase_if(report.escalations, [&](const EscalationState& one) {
    return (one.level == Level::clear && one.strikes == 0 && one.bans == 0) || !selection.is_under(one) ||
           (one.level < Level::blocked && !selection.may_see(one.service));
  });
  std::ranges::stable_sort(report.escalations, std::greater{}, [](const EscalationState& one) {
    return std::tuple{one.level, one.scope == Scope::client, bool{one.node_wide}, one.strikes};
  });

  entries = snapshot.lists->covering(address);
  if (address.is_nat64())
    std::ranges::copy(snapshot.lists->covering(address.untranslated()), std::back_inserter(entries));
  std::erase_if(entries,
                [&](const ListEntry& entry) { return entry.expires <= now || !selection.is_under(entry); });
  std::ranges::stable_sort(entries, std::greater{}, &ListEntry::expires);

  refusals = node.dataplane.top_offenders();
  std::erase_if(refusals, [&](const engine::Offender& one) { return one.client != ClientId{address}; });
  used_up = node.dataplane.rule_limiter().used_up_by_address(*snapshot.rules, ClientId{address}, now);
}

// Why one service treats the address as it does.
struct Cause {
  Level level = Level::clear;
  Reason reason = Reason::within_limits;
  std::string detail;
  std::string rule;
  std::string filter;

  std::string_view rung() const {
    return reason == Reason::challenged || reason == Reason::request_signature ? "challenged"
                                                                               : name_of(level);
  }
  std::string summary() const {
    return fmt::format("{}{}{}", info_of(reason).text, detail.empty() ? "" : ": ", detail);
  }
  // An exemption at one service says nothing of the others.
  auto strictness() const {
    return std::tuple{level, reason == Reason::challenged, reason == Reason::within_limits};
  }
};

// Takes an address, or the reference on a visitor's page, whose time it adds to the reply.
Address read_address(const std::string& text, v1::ExplainReply& reply) {
  if (!challenge::Reference::looks_like_one(text)) return Prefix::parse(text).first();
  const challenge::Reference reference = challenge::Reference::parse(text);
  reply.add_challenge("this reference is from a page served at " +
                      api::format_time(api::to_timestamp(instant_of(reference.second))));
  return reference.client.prefix(Scope::client).first();
}

std::string describe_entry(const v1::Entry& entry) {
  const std::string list = (entry.list() == "trusted" ? "list of trusted proxies" : entry.list() + "list") +
                           (entry.service().empty() ? "" : " of " + entry.service());
  if (entry.source() == kNodeSource) return fmt::format("{} is on the node's {}", entry.prefix(), list);
  if (entry.source() != kOperator)
    return fmt::format("{} is on the {} in {}", entry.prefix(), list, entry.source());
  return fmt::format("{} put {} on the {} at {}, {}{}", entry.actor(), entry.prefix(), list,
                     api::format_time(entry.since()),
                     entry.has_expires() ? "until " + api::format_time(entry.expires()) : "with no expiry",
                     entry.comment().empty() ? "" : ": " + entry.comment());
}

std::string describe_escalation(const v1::Standing& escalation) {
  const std::string cause =
      escalation.unit().empty()
          ? ""
          : fmt::format("{} and has {} strikes; it ", api::describe_excess(escalation), escalation.strikes());
  return fmt::format("the {} {} {}has been {} {} since {}{}", escalation.scope(), escalation.prefix(), cause,
                     escalation.rung(), api::describe_reach(escalation), api::format_time(escalation.since()),
                     escalation.has_until() ? ", until " + api::format_time(escalation.until()) : "");
}

std::string describe_rule(const config::Rule& rule) {
  return "the rule " + rule.name + (rule.limit.is_on() ? " (" + config::to_string(rule.limit) + ")" : "") +
         rules::describe_client_conditions(rule);
}

Reason reason_of(const EscalationState& escalation) {
  if (escalation.level == Level::blocked)
    return escalation.scope == Scope::client ? Reason::client_banned : Reason::subnet_banned;
  if (const std::optional<Reason> violation = state::violation_of(escalation)) return *violation;
  return escalation.rule != 0 ? Reason::rule_limit : reason_for_excess(escalation.unit, escalation.scope);
}

void add_entries_and_escalations(v1::ExplainReply& reply, const AddressFacts& facts) {
  for (const ListEntry& entry : facts.entries) *reply.add_entries() = facts.selection.describe(entry);
  for (const EscalationState& one : facts.report.escalations) {
    const v1::Standing& standing = *reply.add_standings() = facts.selection.standing_of(one);
    if (one.scope == Scope::client && !reply.has_client()) *reply.mutable_client() = standing;
    if (one.scope == Scope::subnet && !reply.has_subnet()) *reply.mutable_subnet() = standing;
    if (one.level == Level::blocked) *reply.add_entries() = facts.selection.describe(one);
  }
}

void add_usage(v1::ExplainReply& reply, const AddressFacts& facts) {
  for (const engine::LimitUsage& usage : facts.report.usage) {
    v1::Usage& message = *reply.add_usage();
    message.set_service(facts.selection.state().names.name_of(usage.service));
    message.set_scope(std::string{name_of(usage.scope)});
    message.set_unit(std::string{name_of(usage.unit)});
    message.set_count(usage.count);
    message.set_limit(config::to_string(usage.limit));
  }
}

// Empty if the service challenges no one.
std::string challenge_status(const AddressFacts& facts, const config::Service& service) {
  const Listing listing = facts.snapshot.listing_of(facts.address, service.id, facts.now);
  if (listing == Listing::allowed || listing == Listing::trusted) return "";
  if (facts.report.verified[service.id]) return "it has passed the challenge";
  if (facts.snapshot.is_never_challenged(facts.address, service.id)) return "it is exempt from challenges";
  if (!service.api && facts.snapshot.mode_of(service) == config::Mode::fail_closed)
    return "it has not passed the challenge, which the service demands since it is fail-closed";
  if (!service.api && facts.node.dataplane.is_defending(service.id, Flood::requests))
    return "it has not passed the challenge, which the service demands while it is over its requests budget";
  const state::State& state = facts.selection.state();
  bool by_path = std::ranges::any_of(state.config->rules, [&](const config::Rule& rule) {
    return rule.action == RuleAction::challenge && reaches(rule, service);
  });
  for (const auto& [key, stored] : state.challenges)
    by_path |= (key.service.empty() || key.service == service.name) && facts.now < stored.expires;
  return by_path ? "it has not passed the challenge, which some paths demand" : "";
}

ServiceId listener_id(const AddressFacts& facts, const config::Service& service) {
  const config::Service* listener = facts.snapshot.services->listener_of(service);
  return listener != nullptr ? listener->id : service.id;
}

// The lists are in the workers' order of precedence.
std::optional<Cause> by_lists(const AddressFacts& facts, const config::Service& service) {
  for (const auto& [listing, level, reason] :
       {std::tuple{Listing::allowed, Level::clear, Reason::allowlisted},
        std::tuple{Listing::blocked, Level::blocked, Reason::blocklisted},
        std::tuple{Listing::trusted, Level::clear, Reason::trusted_proxy}}) {
    for (const ListEntry& entry : facts.entries) {
      const bool applies =
          facts.snapshot.lists->applies(entry, service.id) || entry.service == listener_id(facts, service);
      if (entry.listing == listing && applies)
        return Cause{level, reason, describe_entry(facts.selection.describe(entry))};
    }
  }
  return std::nullopt;
}

std::optional<Cause> by_escalation(const AddressFacts& facts, const config::Service& service) {
  for (const EscalationState& one : facts.report.escalations) {
    const bool applies =
        one.service == service.id ||
        (one.level == Level::blocked && (one.node_wide || one.service == listener_id(facts, service)));
    if (one.level == Level::clear || !applies) continue;
    const v1::Standing message = facts.selection.standing_of(one);
    return Cause{one.level, reason_of(one), describe_escalation(message), message.rule()};
  }
  return std::nullopt;
}

const engine::Offender* refusal_at(const AddressFacts& facts, const config::Service& service) {
  const auto found = std::ranges::find(facts.refusals, service.id, &engine::Offender::service);
  return found == facts.refusals.end() ? nullptr : &*found;
}

// The shared counts outlast a restart, and go on refusing long after the last refusal.
std::optional<Cause> by_used_up_limits(const AddressFacts& facts, const config::Service& service) {
  rules::RuleLimiter& limiter = facts.node.dataplane.rule_limiter();
  if (const auto spent = rules::RequestPolicy{facts.snapshot, limiter, service, facts.now}.peek_shared(
          ClientId{facts.address})) {
    return Cause{Level::throttled, reason_for_excess(spent->unit, spent->scope),
                 fmt::format("it has used up {} at {}", config::to_string(spent->limit), service.name)};
  }

  const rules::RuleSet& rules = *facts.snapshot.rules;
  std::vector<rules::RuleCount> counts = facts.used_up;
  // A rule of the node's for some hosts may be about another service.
  std::erase_if(counts, [&](rules::RuleCount count) {
    const config::Rule& rule = *rules.find(count.rule);
    return facts.selection.is_limited() && rule.services.empty() && !rule.hosts.empty();
  });
  if (const engine::Offender* offender = refusal_at(facts, service))
    counts.insert(counts.begin(), offender->recent_counts.begin(), offender->recent_counts.end());
  for (const rules::RuleCount count : counts) {
    if (!limiter.is_used_up(rules, count, facts.now)) continue;
    const config::Rule& rule = *rules.find(count.rule);
    if (rule.action == RuleAction::delay || rule.action == RuleAction::challenge || !reaches(rule, service))
      continue;
    return Cause{Level::throttled, Reason::rule_limit, "it is refused by " + describe_rule(rule), rule.name};
  }
  return std::nullopt;
}

// Nothing once the filter is gone.
std::optional<Cause> by_filter(const AddressFacts& facts, const engine::Offender& offender) {
  const filters::FilterSet::Entry* entry = facts.snapshot.filters->with_id(offender.rule.rule);
  if (entry == nullptr || entry->filter.expires <= facts.now) return std::nullopt;
  const config::Filter& filter = entry->filter;
  return Cause{.level = Level::throttled,
               .reason = offender.reason,
               .detail = fmt::format("last dropped by the filter {}{} at {}", filter.name,
                                     facts.selection.is_limited() ? "" : " (" + filter.match + ")",
                                     api::format_time(api::to_timestamp(offender.last_seen))),
               .filter = filter.name};
}

// Much is refused without escalation: by rules, caps and challenges, and behind a proxy.
std::optional<Cause> by_last_refusal(const AddressFacts& facts, const config::Service& service) {
  using enum Reason;
  // Blocks and bans have been explained if they still hold. The other reasons are not the client's fault.
  constexpr std::array ignored{blocklisted,      client_banned, subnet_banned,  being_answered,
                               connection_ended, address_proof, unproven_syn,   unproven_request,
                               out_of_order,     held_repeat,   inspector_busy, unread_quic};
  const engine::Offender* offender = refusal_at(facts, service);
  if (offender == nullptr || offender->unbanned ||
      facts.now - offender->last_seen > std::chrono::minutes{1} ||
      std::ranges::count(ignored, offender->reason) > 0)
    return std::nullopt;
  if (offender->reason == filtered || offender->reason == filter_limit) return by_filter(facts, *offender);

  const rules::RuleSet* signatures = facts.snapshot.request_signatures.get();
  const bool by_signature = offender->reason == request_signature && signatures != nullptr;
  const config::Rule* rule = (by_signature ? *signatures : *facts.snapshot.rules).find(offender->rule.rule);
  const bool by_challenge = offender->reason == challenged || offender->reason == unverified;
  if ((by_challenge || by_signature) && facts.report.verified[service.id]) return std::nullopt;
  const std::string by_rule = rule == nullptr ? "" : " by " + describe_rule(*rule);
  return Cause{Level::throttled, by_challenge ? challenged : offender->reason,
               fmt::format("last {}{} at {}", by_challenge ? "challenged" : "refused", by_rule,
                           api::format_time(api::to_timestamp(offender->last_seen))),
               rule == nullptr ? "" : rule->name};
}

std::optional<Cause> by_closed_service(const AddressFacts& facts, const config::Service& service) {
  if (service.api || facts.report.verified[service.id] ||
      facts.snapshot.is_never_challenged(facts.address, service.id) ||
      !facts.node.dataplane.is_challenging(service, facts.snapshot))
    return std::nullopt;
  return Cause{Level::clear, Reason::challenged, service.name + " takes only verified clients now"};
}

// The first cause that is found is the verdict.
Cause cause_at(const AddressFacts& facts, const config::Service& service) {
  for (const auto find : {by_lists, by_escalation, by_used_up_limits, by_last_refusal, by_closed_service}) {
    if (std::optional<Cause> cause = find(facts, service)) return std::move(*cause);
  }
  return {};
}

void add_verdicts(v1::ExplainReply& reply, const AddressFacts& facts) {
  std::vector<std::pair<Cause, const config::Service*>> causes;
  for (const config::Service* service : facts.selection.services())
    causes.emplace_back(cause_at(facts, *service), service);
  // Among equals, a refusal that is enforced matters most, and then a service that the client has used.
  std::bitset<kMaxServices> used;
  for (const engine::LimitUsage& usage : facts.report.usage) used.set(usage.service);
  std::ranges::stable_sort(causes, std::greater{}, [&](const auto& one) {
    const auto& [cause, service] = one;
    return std::tuple{cause.strictness(), facts.snapshot.enforces(*service), !service->is_listener,
                      used.test(service->id)};
  });
  for (const auto& [cause, service] : causes | std::views::take(kServicesShown)) {
    v1::ServiceVerdict& message = *reply.add_services();
    message.set_service(service->name);
    message.set_rung(std::string{cause.rung()});
    message.set_reason(std::string{name_of(cause.reason)});
    message.set_summary(cause.summary());
    message.set_rule(cause.rule);
    message.set_filter(cause.filter);
    message.set_mode(std::string{name_of(facts.snapshot.mode_of(*service))});
    message.set_enforce(facts.snapshot.enforces(*service));
    if (const std::string status = challenge_status(facts, *service); !status.empty())
      reply.add_challenge(fmt::format("{}: {}", service->name, status));
  }
  reply.set_more_services(static_cast<std::uint32_t>(std::ssize(causes) - reply.services_size()));

  const Cause strictest = causes.empty() ? Cause{} : causes.front().first;
  reply.set_rung(std::string{strictest.rung()});
  reply.set_reason(std::string{name_of(strictest.reason)});
  reply.set_summary(strictest.summary());
  reply.set_rule(strictest.rule);
  reply.set_filter(strictest.filter);
  reply.set_enforce(causes.empty() ? facts.snapshot.enforce : reply.services(0).enforce());
}

void explain_null_route(v1::ExplainReply& reply, const AddressFacts& facts) {
  if (facts.node.null_routes == nullptr) return;
  const bool drops_all = facts.selection.state().config->bgp->method == config::RouteMethod::source_rtbh;
  const std::optional<bgp::RouteLease> lease =
      facts.node.null_routes->announced_for(facts.address, [&](const bgp::RouteLease& one) {
        return drops_all || one.service.empty() || facts.selection.has(one.service);
      });
  if (!lease) return;
  reply.set_rung(std::string{name_of(Level::null_routed)});
  reply.set_summary(fmt::format("{} has had {} null-routed upstream until {}; here: {}",
                                facts.selection.is_limited() ? "the node" : lease->attribution.actor,
                                lease->source.to_string(),
                                api::format_time(api::to_timestamp(lease->expires)), reply.summary()));
}

}  // namespace

v1::ExplainReply explain(const Call& call, const v1::ExplainRequest& request) {
  const Selection selection{call, request.service()};
  v1::ExplainReply reply;
  const Address address = api::parse_field("ip", [&] { return read_address(request.ip(), reply); });
  const AddressFacts facts{call, selection, address};

  reply.set_ip(address.to_string());
  set_network(reply, address, *selection.state().config);
  add_entries_and_escalations(reply, facts);
  add_usage(reply, facts);
  const auto is_shown = [&](const v1::Event& event) {
    const bool is_node_wide =
        event.has_standing() ? !event.standing().service_only() : event.service().empty();
    return selection.has(event.service()) || (is_node_wide && !selection.is_limited());
  };
  for (const auto& event : call.node.events.about(address, kHistoryShown, is_shown))
    *reply.add_history() = *event;
  add_verdicts(reply, facts);
  if (reply.reason() != name_of(Reason::allowlisted) && reply.reason() != name_of(Reason::trusted_proxy)) {
    for (v1::Filter& filter : describe_filters(call, selection, address))
      *reply.add_filters() = std::move(filter);
  }
  explain_null_route(reply, facts);
  if (call.node.bypass_controller.is_bypassed())
    reply.set_summary(reply.summary() + "; but the wire is bypassed, so it passes");
  return reply;
}

}  // namespace seawall::admin
