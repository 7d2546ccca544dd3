#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "admin/calls/fields.hpp"
#include "admin/calls/totals.hpp"
#include "admin/networks.hpp"
#include "admin/percentiles.hpp"

namespace seawall::admin {
namespace {

using dataplane::Dataplane;
using google::protobuf::RepeatedPtrField;

constexpr std::uint32_t kMaxOffenders = 1000;

// The traffic that a request asks about. Without a time range that is all since the start, with the rates of
// the last second.
struct TrafficQuery {
  TrafficQuery(const Call& call, const auto& request)
      : node(call.node),
        selection(call, request.service()),
        wanted(read_range(request.since(), request.until(), call.now)),
        range(wanted ? std::optional{node.monitor.cover(*wanted)} : std::nullopt),
        totals(call, selection, range) {}

  double seconds() const { return std::chrono::duration<double>{range->until - range->since}.count(); }
  Activity activity(ServiceId service) const {
    return range ? node.monitor.activity(service, *range) : node.monitor.activity(service);
  }

  Node& node;
  Selection selection;
  std::optional<TimeRange> wanted;
  std::optional<TimeRange> range;
  Totals totals;
};

Rates rates_of(const TrafficQuery& query) {
  if (query.range) return {query.totals.traffic, query.seconds()};
  if (query.selection.is_whole_node()) return query.node.monitor.rates(kNoService);
  Rates sum;
  for (const config::Service* service : query.selection.services())
    sum.add(query.node.monitor.rates(service->id));
  return sum;
}

void set_range(auto& reply, const TrafficQuery& query) {
  *reply.mutable_since() = api::to_timestamp(query.range->since);
  *reply.mutable_until() = api::to_timestamp(query.range->until);
  if (query.wanted->since != Instant{} && query.range->since > query.wanted->since &&
      query.range->since < query.wanted->until) {
    reply.add_warnings(
        fmt::format("traffic is known only from {}: it is kept for a day, and not across a restart",
                    api::format_time(reply.since())));
  } else if (query.range->since == query.range->until) {
    reply.add_warnings("no traffic is known for that range: it is kept for a day, and not across a restart");
  }
}

void add_reasons(RepeatedPtrField<v1::ReasonCount>& reasons, const PerReason<StatCounter>& totals,
                 const PerReason<double>& rates) {
  for (const ReasonInfo& info : kReasons) {
    if (totals[info.reason].value() == 0) continue;
    v1::ReasonCount& message = *reasons.Add();
    message.set_reason(std::string{info.name});
    message.set_outcome(std::string{name_of(info.outcome)});
    message.set_rate(rates[info.reason]);
    message.set_total(totals[info.reason].value());
  }
}

void add_verdicts(auto& reply, const TrafficQuery& query, const Rates& rates) {
  const Traffic& traffic = query.totals.traffic;
  reply.set_enforce(query.selection.enforces());
  reply.set_passed(traffic.passed());
  reply.set_dropped(traffic.dropped());
  add_reasons(*reply.mutable_reasons(), traffic.packets, rates.packets);
  add_reasons(*reply.mutable_checks(), traffic.checked, rates.checked);
  add_reasons(*reply.mutable_inspected(), traffic.inspected, rates.inspected);
}

void add_cuts(v1::ReportReply& reply, const config::Service& service, const Traffic& traffic) {
  const auto add = [&](std::string_view cause, const StatCounter& total) {
    if (total.value() == 0) return;
    v1::CutCount& message = *reply.add_cuts();
    message.set_service(service.name);
    message.set_cause(std::string{cause});
    message.set_total(total.value());
  };
  // A slow request may be cut on the wire or by the inspector, and has one row.
  PerReason<StatCounter> violations = traffic.violations;
  for (std::size_t cause = 0; cause < traffic.cuts.size(); ++cause) {
    const std::string_view name = engine::kResetCauseNames[cause];
    if (const std::optional<Reason> reason = reason_named(name)) {
      violations[*reason].add(traffic.cuts.at(cause).value());
    } else {
      add(name, traffic.cuts.at(cause));
    }
  }
  for (const ReasonInfo& info : kReasons) add(info.name, violations[info.reason]);
}

// Heaviest first: now, or in the range.
std::vector<engine::Offender> offenders_of(const TrafficQuery& query) {
  std::vector<engine::Offender> offenders;
  if (!query.range) {
    offenders = query.node.dataplane.top_offenders();
    std::erase_if(offenders, [&](const engine::Offender& one) { return !query.selection.has(one.service); });
    return offenders;
  }
  const auto keep_heaviest = [&] {
    std::ranges::stable_sort(offenders, std::greater{}, &engine::Offender::total);
    offenders.resize(std::min<std::size_t>(offenders.size(), kMaxOffenders));
  };
  for (const ServiceId id : ids_of(query.selection)) {
    std::ranges::copy(query.node.monitor.offenders(id, *query.range), std::back_inserter(offenders));
    if (offenders.size() > std::size_t{10} * kMaxOffenders) keep_heaviest();
  }
  keep_heaviest();
  for (engine::Offender& one : offenders)
    one.per_second =
        static_cast<std::uint32_t>(static_cast<double>(one.total) / std::max(query.seconds(), 1.0));
  return offenders;
}

void add_offenders(RepeatedPtrField<v1::Offender>& messages, const std::vector<engine::Offender>& offenders,
                   std::uint32_t most, const state::State& state) {
  for (const engine::Offender& offender : offenders | std::views::take(most)) {
    const Prefix client = offender.client.prefix(Scope::client);
    v1::Offender& message = *messages.Add();
    message.set_ip(client.is_host() ? client.first().to_string() : client.to_string());
    set_network(message, client.first(), *state.config);
    message.set_service(state.names.name_of(offender.service));
    message.set_reason(std::string{name_of(offender.reason)});
    message.set_rate(offender.per_second);
    message.set_total(offender.total);
    message.set_observed(!state.snapshot.enforces(offender.service));
    *message.mutable_last_seen() = api::to_timestamp(offender.last_seen);
    const rules::RuleSet* rules = offender.reason == Reason::request_signature
                                      ? state.snapshot.request_signatures.get()
                                      : state.snapshot.rules.get();
    if (const config::Rule* rule = rules != nullptr ? rules->find(offender.rule.rule) : nullptr)
      message.set_rule(rule->name);
  }
}

// Asking a stuck worker fails. That is only a warning, since the other figures show which worker is stuck.
void add_top_offenders(v1::StatsReply& reply, const TrafficQuery& query, std::uint32_t most) {
  try {
    add_offenders(*reply.mutable_top_offenders(), offenders_of(query), most, query.selection.state());
  } catch (const Error& error) {
    reply.add_warnings(error.what());
  }
}

RequestRanking::By read_ranking(const std::string& by) {
  if (by == "ja4") return RequestRanking::By::ja4;
  if (by == "path") return RequestRanking::By::path;
  if (by == "user-agent" || by == "user_agent") return RequestRanking::By::user_agent;
  throw RequestError("by", "must be ja4, path or user-agent");
}

void add_ranking(v1::StatsReply& reply, const TrafficQuery& query, const std::string& by, std::uint32_t most,
                 Instant now) {
  if (query.range) throw RequestError("by", "ranks the last minute, and cannot go with a time range");
  const auto is_selected = [&](ServiceId service) { return query.selection.has(service); };
  for (const RequestRanking::Row& row : query.node.ranking.top(read_ranking(by), is_selected, most, now)) {
    v1::Ranked& message = *reply.add_ranking();
    message.set_value(printable(row.value));
    message.set_service(query.selection.state().names.name_of(row.service));
    message.set_total(row.total);
    message.set_refused(row.refused);
    message.set_rate(row.rate);
    message.set_share(row.share);
  }
}

void add_service_traffic(v1::StatsReply& reply, const TrafficQuery& query, const config::Service& service) {
  v1::ServiceTraffic& message = *reply.add_services();
  message.set_name(service.name);
  message.set_mode(std::string{name_of(query.selection.snapshot().mode_of(service))});
  message.set_enforce(query.selection.snapshot().enforces(service));
  message.set_has_fault(!service.fault.empty());
  Rates rates;
  if (query.range) {
    const Activity activity = query.activity(service.id);
    rates = {activity.traffic, query.seconds()};
    message.set_under_attack(activity.seconds_under_attack.value() > 0);
  } else {
    rates = query.node.monitor.rates(service.id);
    message.set_under_attack(query.node.monitor.is_under_attack(service.id));
    for (const Flood flood : kFloods) {
      if (query.node.dataplane.is_defending(service.id, flood))
        message.add_defences(std::string{name_of(flood)});
    }
  }
  message.set_pass_rate(rates.passed);
  message.set_block_rate(rates.dropped);
  message.set_request_rate(rates.requests);
}

void add_table_fill(v1::Table& table, const StatCounter& used, const StatCounter& capacity) {
  table.set_used(table.used() + used.value());
  table.set_capacity(table.capacity() + capacity.value());
  if (capacity.value() == 0) return;
  table.set_fullest(
      std::max(table.fullest(), static_cast<double>(used.value()) / static_cast<double>(capacity.value())));
}

void add_tables(v1::StatsReply& reply, const Dataplane& dataplane) {
  for (std::size_t index = 0; index < engine::kTableNames.size(); ++index) {
    v1::Table& table = *reply.add_tables();
    table.set_name(std::string{engine::kTableNames[index]});
    for (unsigned worker = 0; worker < dataplane.workers(); ++worker) {
      const engine::TableStats& stats = dataplane.worker_stats(worker).tables.at(index);
      add_table_fill(table, stats.used, stats.capacity);
    }
  }
  v1::Table& answers = *reply.add_tables();
  answers.set_name("answers");
  for (unsigned slow_path = 0; slow_path < dataplane.slow_paths(); ++slow_path) {
    add_table_fill(answers, dataplane.slow_path_stats(slow_path).open,
                   dataplane.slow_path_stats(slow_path).capacity);
  }
}

void add_history(v1::StatsReply& reply, const TrafficQuery& query, std::uint32_t seconds) {
  const Selection& selection = query.selection;
  std::map<Instant, Monitor::Point> sums;
  for (const ServiceId id : selection.is_whole_node() ? std::vector{kNoService} : ids_of(selection)) {
    for (const Monitor::Point& point : query.node.monitor.history(id, seconds)) {
      sums[point.time].passed += point.passed;
      sums[point.time].dropped += point.dropped;
    }
  }
  for (const auto& [time, sum] : sums) {
    v1::RatePoint& message = *reply.add_history();
    *message.mutable_time() = api::to_timestamp(time);
    message.set_pass_rate(sum.passed);
    message.set_block_rate(sum.dropped);
  }
}

void add_cuts_and_percentiles(v1::ReportReply& reply, const TrafficQuery& query, std::uint32_t most) {
  struct Found {
    std::uint64_t windows = 0;
    std::vector<v1::Percentiles> units;
  };
  std::vector<Found> all;
  for (const config::Service* service : query.selection.services()) {
    const Activity activity = query.activity(service->id);
    add_cuts(reply, *service, activity.traffic);
    Found found;
    for (const Unit unit : kUnits) {
      std::optional<v1::Percentiles> percentiles =
          percentiles_of(activity.client_rates[unit], *service, unit);
      if (percentiles) found.windows += found.units.emplace_back(std::move(*percentiles)).windows();
    }
    if (found.windows > 0) all.push_back(std::move(found));
  }
  std::ranges::stable_sort(all, std::greater{}, &Found::windows);
  for (const Found& found : all | std::views::take(most))
    reply.mutable_client_rates()->Add(found.units.begin(), found.units.end());
  if (all.size() > most)
    reply.add_warnings(
        fmt::format("percentiles are shown for the {} busiest of {} services: name one, or raise `top`", most,
                    all.size()));
}

// Bans outlast a restart, so these are of the range that was asked for.
void add_bans(v1::ReportReply& reply, const TrafficQuery& query, std::uint32_t most) {
  const TimeRange range = query.wanted.value_or(TimeRange{query.node.monitor.started()});
  const state::EventLog::Events bans = query.node.events.latest(most, [&](const v1::Event& event) {
    return event.kind() == "ban" && range.has(api::to_instant(event.time())) &&
           query.selection.has(event.service());
  });
  for (const auto& ban : bans | std::views::reverse) *reply.add_banned() = ban->standing();
}

}  // namespace

v1::StatsReply stats(const Call& call, const v1::StatsRequest& request) {
  const TrafficQuery query{call, request};
  const Selection& selection = query.selection;
  const std::uint32_t top = read_count("top", request.has_top(), request.top(), 10, kMaxOffenders);
  const std::uint32_t seconds =
      read_count("history", request.history() != 0, request.history(), 0, Monitor::kHistorySeconds);
  if (query.range && seconds != 0) throw RequestError("history", "cannot go with a time range");
  const Rates rates = rates_of(query);

  v1::StatsReply reply;
  reply.set_pass_rate(rates.passed);
  reply.set_block_rate(rates.dropped);
  reply.set_offered_rate(rates.passed + rates.dropped);
  reply.set_request_rate(rates.requests);
  reply.set_bypass(call.node.bypass_controller.is_bypassed());
  if (query.range) set_range(reply, query);
  add_verdicts(reply, query, rates);
  for (const config::Service* service : selection.services()) add_service_traffic(reply, query, *service);
  reply.set_mode(!selection.is_whole_node() && reply.services_size() == 1
                     ? reply.services(0).mode()
                     : std::string{name_of(selection.snapshot().mode)});
  if (!selection.is_limited() && !query.range) {
    for (const v1::Lcore& lcore : call.node.monitor.lcores(call.now)) *reply.add_lcores() = lcore;
    add_tables(reply, call.node.dataplane);
    add_ports(*reply.mutable_ports(), call.node.dataplane);
  }
  add_history(reply, query, seconds);
  add_top_offenders(reply, query, top);
  if (!request.by().empty()) add_ranking(reply, query, request.by(), top, call.now);
  return reply;
}

v1::ReportReply report(const Call& call, const v1::ReportRequest& request) {
  const TrafficQuery query{call, request};
  const std::uint32_t top = read_count("top", request.has_top(), request.top(), 20, kMaxOffenders);

  v1::ReportReply reply;
  *reply.mutable_since() = api::to_timestamp(call.node.monitor.started());
  *reply.mutable_until() = api::to_timestamp(call.now);
  if (query.range) set_range(reply, query);
  reply.set_observed(query.totals.observed);
  add_verdicts(reply, query, rates_of(query));
  add_cuts_and_percentiles(reply, query, top);

  std::vector<engine::Offender> offenders = offenders_of(query);
  std::ranges::stable_sort(offenders, std::greater{}, &engine::Offender::total);
  add_offenders(*reply.mutable_offenders(), offenders, top, query.selection.state());
  add_bans(reply, query, top);
  return reply;
}

}  // namespace seawall::admin
