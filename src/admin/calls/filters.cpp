#include "admin/calls/filters.hpp"

#include <fmt/core.h>

#include "admin/calls/fields.hpp"
#include "filters/filter_set.hpp"
#include "state/filters.hpp"

namespace seawall::admin {
namespace {

bool bears_on(const config::Filter& filter, const Selection& selection) {
  const auto has = [&](const std::string& name) {
    return selection.has(name) ||
           std::ranges::count(selection.services(), name, &config::Service::listener) > 0;
  };
  return filter.services.empty() || std::ranges::any_of(filter.services, has);
}

// Whether a service's token may see all of it, and change it if it was added.
bool is_tokens_own(const config::Filter& filter, const v1::ServiceToken& token) {
  return filter.is_customers() && std::ranges::all_of(filter.services, [&](const std::string& name) {
           return std::ranges::count(token.services(), name) > 0;
         });
}

// Its expression and its counts would tell of other customers.
v1::Filter without_details(const v1::Filter& full) {
  v1::Filter message;
  message.set_name(full.name());
  message.set_action(full.action());
  message.set_observe(full.observe());
  message.set_source(std::string{kNodeSource});
  if (full.has_expires()) *message.mutable_expires() = full.expires();
  return message;
}

v1::Filter describe_stored(const state::StoredFilter& stored, const state::State& state) {
  v1::Filter message = state::to_message(stored.filter);
  message.set_source(std::string{kOperator});
  message.set_fault(state::fault_of(stored, state));
  set_attribution(message, stored.attribution, stored.filter.expires);
  return message;
}

v1::Filter describe_in_force(const filters::FilterSet::Entry& entry, const state::State& state) {
  const auto stored = state.filters.find(entry.filter.name);
  const bool was_added = stored != state.filters.end() && state::fault_of(*stored->second, state).empty();
  v1::Filter message = was_added ? describe_stored(*stored->second, state) : state::to_message(entry.filter);
  if (!was_added) message.set_source("config");
  const filters::FilterTotals totals = entry.counters->totals();
  message.set_packets(totals.packets);
  message.set_bytes(totals.bytes);
  message.set_dropped(totals.dropped);
  message.set_interpreted(entry.program->is_interpreted());
  return message;
}

void add_flowspec_state(const Call& call, v1::Filter& message) {
  if (call.node.null_routes != nullptr && !call.token)
    message.set_flowspec(call.node.null_routes->filter_routes().describe(message.name(), call.now));
}

config::Filter read_filter(const Call& call, const v1::AddFilterRequest& request) {
  const auto action = config::filter_action_named(request.action().empty() ? "drop" : request.action());
  if (!action) throw RequestError("action", R"(must be "drop", "pass" or "limit")");
  config::Filter filter{.name = request.name(),
                        .match = request.match(),
                        .action = *action,
                        .observe = request.observe(),
                        .expires = read_expiry(request.has_ttl(), request.ttl(), call.now)};
  if (!request.limit().empty())
    filter.limit = api::parse_field("limit", [&] { return config::parse_rate(request.limit()); });
  const std::set<std::string> services{request.services().begin(), request.services().end()};
  filter.services.assign(services.begin(), services.end());
  if (contains(filter.name, "/")) throw RequestError("name", "cannot have a '/'");
  if (!call.token) return filter;

  if (services.empty()) Selection::to_change(call, "");
  for (const std::string& name : services) Selection::to_change(call, name);
  filter.name = filter.services.front() + '/' + filter.name;
  return filter;
}

// A service's token may leave out the SERVICE/ of its own filter's name. Null if it has none of that name.
const state::StoredFilter* find_added(const Call& call, const state::State& state, const std::string& name) {
  const state::StoredFilter* found = nullptr;
  for (const auto& [full_name, stored] : state.filters) {
    if (call.token && !is_tokens_own(stored->filter, *call.token)) continue;
    if (full_name == name) return stored.get();
    if (!call.token || !full_name.ends_with('/' + name)) continue;
    if (found != nullptr) throw RequestError("name", "fits several filters: write SERVICE/NAME");
    found = stored.get();
  }
  return found;
}

void warn_of_gaps(v1::AddFilterReply& reply, const config::Filter& filter, const state::State& state) {
  bool enforces = filter.services.empty() && state.snapshot.enforces_any();
  for (const std::string& name : filter.services) {
    const config::Service* service = state.snapshot.services->named(name);
    if (service == nullptr) continue;
    enforces |= state.snapshot.enforces(*service);
    if (const std::string gap = config::coverage_gap(filter, *service); !gap.empty()) reply.add_warnings(gap);
  }
  if (!enforces && !filter.observe) reply.add_warnings("enforce is false, so the filter only counts");
}

}  // namespace

std::vector<v1::Filter> describe_filters(const Call& call, const Selection& selection,
                                         std::optional<Address> source) {
  const state::State& state = selection.state();
  std::vector<v1::Filter> messages;
  const auto add = [&](const config::Filter& filter, const v1::Filter& message) {
    if (filter.expires <= call.now || !bears_on(filter, selection)) return;
    messages.push_back(!call.token || is_tokens_own(filter, *call.token) ? message
                                                                         : without_details(message));
  };
  for (const filters::FilterSet::Entry& entry : state.snapshot.filters->entries()) {
    if (!source || entry.program->may_match_source(*source))
      add(entry.filter, describe_in_force(entry, state));
  }
  for (const state::StoredFilter* stored : state::stored_filters(state)) {
    if (!source && !state::fault_of(*stored, state).empty())
      add(stored->filter, describe_stored(*stored, state));
  }
  return messages;
}

v1::AddFilterReply add_filter(const Call& call, const v1::AddFilterRequest& request) {
  const config::Filter filter = read_filter(call, request);
  const std::shared_ptr<const state::State> before = call.node.store.state();
  const auto present = before->filters.find(filter.name);
  v1::AddFilterReply reply;
  reply.set_replaced(present != before->filters.end() && call.now < present->second->filter.expires);
  if (reply.replaced() && call.token && !is_tokens_own(present->second->filter, *call.token))
    throw api::conflict(filter.name + " is also for services that this token does not have");
  const state::Attribution made{call.actor, read_comment(request.comment()), call.now};
  add_warnings(reply, state::add_filter(call.node.store, filter, made).warnings);

  const std::shared_ptr<const state::State> after = call.node.store.state();
  if (const filters::FilterSet::Entry* entry = after->snapshot.filters->named(filter.name)) {
    *reply.mutable_filter() = describe_in_force(*entry, *after);
    add_flowspec_state(call, *reply.mutable_filter());
  }
  warn_of_gaps(reply, filter, *after);
  return reply;
}

v1::RemoveFilterReply remove_filter(const Call& call, const v1::RemoveFilterRequest& request) {
  if (!is_word(request.name(), "._-/")) throw RequestError("name", "is no filter's name");
  const std::shared_ptr<const state::State> state = call.node.store.state();
  const state::StoredFilter* stored = find_added(call, *state, request.name());
  v1::RemoveFilterReply reply;
  if (stored == nullptr) {
    const filters::FilterSet::Entry* other = state->snapshot.filters->named(request.name());
    if (other == nullptr || !bears_on(other->filter, Selection{call, ""})) return reply;
    if (call.token && !is_tokens_own(other->filter, *call.token))
      throw RequestError("name", describe_limit(*call.token), RequestError::Cause::forbidden);
    throw api::conflict(request.name() + " is in the config: remove it there, and reload");
  }
  v1::Record record;
  record.mutable_remove_filter()->set_name(stored->filter.name);
  if (stored->filter.is_customers() && stored->filter.services.size() == 1)
    record.mutable_remove_filter()->set_service(stored->filter.services.front());
  reply.set_removed(commit(call, std::move(record), request, reply).applied.changed > 0);
  return reply;
}

v1::ListFiltersReply list_filters(const Call& call, const v1::ListFiltersRequest& request) {
  const Selection selection{call, request.service()};
  v1::ListFiltersReply reply;
  for (v1::Filter& message : describe_filters(call, selection)) {
    if (message.fault().empty()) add_flowspec_state(call, message);
    *reply.add_filters() = std::move(message);
  }
  if (!reply.filters().empty() && !selection.enforces())
    reply.add_warnings("enforce is false, so nothing is dropped");
  return reply;
}

}  // namespace seawall::admin
