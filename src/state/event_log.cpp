#include "state/event_log.hpp"

#include <fmt/format.h>

#include <ranges>

#include "api/prefixes.hpp"
#include "api/text.hpp"
#include "base/text.hpp"

namespace seawall::state {
namespace {

constexpr std::size_t kEventsInTopic = 10'000;
constexpr std::size_t kPrefixBytesInTopic = 4 << 20;
// A longer batch is remembered by the prefixes that its event shows.
constexpr std::size_t kPrefixesRemembered = 10'000;
constexpr std::size_t kPrefixesShown = 10;

// The event of an operator's change to one service, or to all.
template <typename Change>
EventRecord change_event(const v1::Record& record, const Change& change, const char* kind) {
  EventRecord entry = make_event(kind, record.actor(), record.comment(), api::to_instant(record.time()));
  entry.event->set_service(change.service());
  if constexpr (requires { change.prefixes(); }) set_prefixes(entry, api::unpack(change.prefixes()));
  if constexpr (requires { change.path_prefix(); }) entry.event->set_path_prefix(change.path_prefix());
  if constexpr (requires { change.mode(); })
    entry.event->set_mode(change.mode().empty() ? "config" : change.mode());
  if constexpr (requires { change.expires(); }) {
    if (change.has_expires()) *entry.event->mutable_expires() = change.expires();
  }
  return entry;
}

// An event's service lets that service's tokens see it, so only a customer's filter gives it one.
EventRecord filter_event(const v1::Record& record) {
  if (record.has_remove_filter()) {
    EventRecord entry = change_event(record, record.remove_filter(), "filter_remove");
    entry.event->mutable_filter()->set_name(record.remove_filter().name());
    return entry;
  }
  const v1::Filter& filter = record.add_filter().filter();
  EventRecord entry =
      make_event("filter_add", record.actor(), record.comment(), api::to_instant(record.time()));
  *entry.event->mutable_filter() = filter;
  if (contains(filter.name(), "/") && filter.services_size() == 1)
    entry.event->set_service(filter.services(0));
  if (filter.has_expires()) *entry.event->mutable_expires() = filter.expires();
  return entry;
}

}  // namespace

void set_prefixes(EventRecord& entry, std::span<const Prefix> prefixes) {
  const auto shown = prefixes.first(std::min(prefixes.size(), kPrefixesShown));
  for (const Prefix& prefix : shown) entry.event->add_prefixes(prefix.to_string());
  entry.event->set_count(prefixes.size());
  entry.prefixes =
      std::make_shared<std::string>(api::pack(prefixes.size() > kPrefixesRemembered ? shown : prefixes));
}

EventRecord make_event(const std::string& kind, const std::string& actor, const std::string& comment,
                       Instant time) {
  EventRecord entry{std::make_shared<v1::Event>(), std::make_shared<std::string>()};
  entry.event->set_kind(kind);
  entry.event->set_actor(actor);
  entry.event->set_comment(comment);
  *entry.event->mutable_time() = api::to_timestamp(time);
  return entry;
}

std::vector<EventRecord> events_of(const v1::Record& record) {
  if (record.has_past_event()) {
    return {{std::make_shared<v1::Event>(record.past_event().event()),
             std::make_shared<std::string>(record.past_event().prefixes())}};
  }
  if (record.restated()) return {};
  const bool blocks =
      record.add().list() == v1::LIST_KIND_BLOCK || record.remove().list() == v1::LIST_KIND_BLOCK;
  if (record.has_add()) return {change_event(record, record.add(), blocks ? "block" : "allow")};
  if (record.has_remove()) return {change_event(record, record.remove(), blocks ? "unblock" : "disallow")};
  if (record.has_add_challenge()) return {change_event(record, record.add_challenge(), "challenge")};
  if (record.has_remove_challenge()) return {change_event(record, record.remove_challenge(), "unchallenge")};
  if (record.has_add_filter() || record.has_remove_filter()) return {filter_event(record)};
  if (record.has_set_mode()) return {change_event(record, record.set_mode(), "mode")};
  std::vector<EventRecord> entries;
  for (const v1::Standing& ban : record.bans().bans()) {
    entries.push_back(make_event(ban));
    // A batch from the fleet names the node that made it.
    if (!record.actor().empty()) entries.back().event->set_actor(record.actor());
  }
  return entries;
}

EventRecord make_event(const v1::Standing& escalation) {
  const char* kind = "throttle";
  if (escalation.rung() == "reset") kind = "reset";
  if (escalation.rung() == "blocked") kind = "ban";
  if (escalation.rung() == "null-routed") kind = "null_route";
  EventRecord entry = make_event(kind, "seawall", "", api::to_instant(escalation.since()));
  entry.event->set_service(escalation.service());
  entry.event->set_observed(escalation.observed());
  if (escalation.has_until()) *entry.event->mutable_expires() = escalation.until();
  *entry.event->mutable_standing() = escalation;
  set_prefixes(entry, std::array{Prefix::parse(escalation.prefix())});
  return entry;
}

v1::Record history_record(const EventRecord& entry) {
  v1::Record record;
  *record.mutable_past_event()->mutable_event() = *entry.event;
  record.mutable_past_event()->set_prefixes(*entry.prefixes);
  return record;
}

std::string log_line(const v1::Event& event) {
  std::string line = "event=" + event.kind();
  const auto add = [&](std::string_view key, const std::string& value) {
    if (value.empty()) return;
    const bool plain = value.find_first_of(" \"=\\") == std::string::npos && printable(value) == value;
    line += plain ? fmt::format(" {}={}", key, value) : fmt::format(" {}={:?}", key, value);
  };
  add("prefixes", fmt::format("{}", fmt::join(event.prefixes(), ",")));
  if (event.count() > 1) add("count", std::to_string(event.count()));
  add("path_prefix", event.path_prefix());
  add("filter", event.filter().name());
  add("match", event.filter().match());
  add("action", event.filter().action());
  add("limit", event.filter().limit());
  if (event.service().empty()) add("services", fmt::format("{}", fmt::join(event.filter().services(), ",")));
  if (event.filter().observe()) add("observe", "true");
  add("mode", event.mode());
  add("service", event.service());
  add("flood", event.flood());
  if (!event.flood().empty()) add("peak", std::to_string(event.peak()));
  if (event.has_standing()) {
    add("scope", event.standing().scope());
    add("violation", event.standing().violation());
  }
  if (event.has_standing() && event.standing().violation().empty()) {
    add("rule", event.standing().rule());
    add("unit", event.standing().unit());
    add("seen", std::to_string(event.standing().seen()));
    add("limit", event.standing().limit());
  }
  if (event.has_expires()) add("expires", api::format_time(event.expires()));
  if (event.observed()) add("observed", "true");
  if (event.has_standing()) add("covers", event.standing().service_only() ? "service" : "node");
  add("actor", event.actor());
  add("comment", event.comment());
  return line;
}

EventLog::Topic EventLog::topic_of(const v1::Event& event) {
  if (!event.flood().empty() || event.kind().starts_with("flowspec_")) return bans;
  if (!event.has_standing()) return changes;
  return event.kind() == "ban" || event.kind() == "null_route" ? bans : throttles;
}

void EventLog::append(EventRecord entry) {
  TopicQueue& queue = topics_[topic_of(*entry.event)];
  entry.event->set_sequence(++sequence_);
  queue.sequences.push_back(sequence_);
  queue.prefix_bytes += entry.prefixes->size();
  by_sequence_.emplace(sequence_, std::move(entry));
  while (queue.sequences.size() > kEventsInTopic || queue.prefix_bytes > kPrefixBytesInTopic) {
    const EventRecord oldest = std::move(by_sequence_.extract(queue.sequences.front()).mapped());
    queue.prefix_bytes -= oldest.prefixes->size();
    latest_forgotten_ = std::max(latest_forgotten_, api::to_instant(oldest.event->time()));
    queue.sequences.pop_front();
  }
}

void EventLog::announce(EventRecord entry, Instant now) {
  const std::lock_guard lock{mutex_};
  const v1::Event& event = *entry.event;
  const Topic topic = topic_of(event);
  if (topic != throttles && topics_[topic].lines.admit(now)) log_info(log_line(event));
  ++totals_[event.kind()];
  append(std::move(entry));
  appended_.notify_all();
}

void EventLog::remember(EventRecord entry) {
  const std::lock_guard lock{mutex_};
  append(std::move(entry));
}

void EventLog::log_suppressed(Instant now) {
  const std::lock_guard lock{mutex_};
  for (const auto& [topic, name] : {std::pair{changes, "changes"}, {bans, "bans"}}) {
    const std::uint64_t count = topics_[topic].lines.take_suppressed(now);
    if (count > 0) log_warning(fmt::format("event=suppressed topic={} count={}", name, count));
  }
}

EventLog::Events EventLog::last_matching(std::size_t most,
                                         const std::function<bool(const EventRecord&)>& matches) const {
  std::vector<EventRecord> all;  // A copy, since matching can be slow and must hold up no change.
  std::unique_lock lock{mutex_};
  std::ranges::copy(by_sequence_ | std::views::values, std::back_inserter(all));
  lock.unlock();
  Events events;
  for (auto at = all.rbegin(); at != all.rend() && events.size() < most; ++at) {
    if (matches(*at)) events.push_back(at->event);
  }
  return {events.rbegin(), events.rend()};
}

EventLog::Events EventLog::latest(std::size_t most,
                                  const std::function<bool(const v1::Event&)>& wanted) const {
  return last_matching(most, [&](const EventRecord& one) { return !wanted || wanted(*one.event); });
}

EventLog::Events EventLog::about(Address address, std::size_t most,
                                 const std::function<bool(const v1::Event&)>& wanted) const {
  return last_matching(most, [&](const EventRecord& one) {
    return (!wanted || wanted(*one.event)) &&
           std::ranges::any_of(api::unpack(*one.prefixes),
                               [&](const Prefix& prefix) { return prefix.contains(address); });
  });
}

EventLog::Events EventLog::wait_for_more(std::uint64_t after, Duration timeout) const {
  std::unique_lock lock{mutex_};
  appended_.wait_for(lock, timeout, [&] { return sequence_ > after; });
  Events events;
  for (auto at = by_sequence_.upper_bound(after); at != by_sequence_.end(); ++at)
    events.push_back(at->second.event);
  return events;
}

std::vector<EventRecord> EventLog::persistent() const {
  const std::lock_guard lock{mutex_};
  std::vector<EventRecord> entries;
  for (const auto& [sequence, entry] : by_sequence_) {
    if (topic_of(*entry.event) != throttles) entries.push_back(entry);
  }
  return entries;
}

std::map<std::string, std::uint64_t> EventLog::totals() const {
  const std::lock_guard lock{mutex_};
  return totals_;
}

Instant EventLog::latest_forgotten() const {
  const std::lock_guard lock{mutex_};
  return latest_forgotten_;
}

}  // namespace seawall::state
