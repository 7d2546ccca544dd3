#include "state/filters.hpp"

#include <fmt/core.h>

#include "api/request_error.hpp"
#include "base/text.hpp"
#include "filters/filter_set.hpp"

namespace seawall::state {
namespace {

using api::RequestError;
using config::Filter;

// Another release, or another node's /etc/services, may have let it compile.
std::string compile_failure(const std::string& expression) {
  try {
    filters::compile(expression);
    return "";
  } catch (const Error& error) {
    return fmt::format("its expression does not compile here: {}", error.what());
  }
}

Applied erase_filter(const std::string& name, State& state, Instant now) {
  const auto present = state.filters.find(name);
  if (present == state.filters.end()) return {};
  const bool was_in_force = now < present->second->filter.expires;
  state.filters.erase(present);
  compile_filters(state, now);
  return {.changed = was_in_force ? 1U : 0U};
}

Applied put_filter(const v1::Record& record, State& state, Instant now) {
  const v1::AddFilter& add = record.add_filter();
  const Filter filter = from_message(add.filter());
  if (filter.expires <= now) return erase_filter(filter.name, state, now);
  std::shared_ptr<const StoredFilter>& stored = state.filters[filter.name];
  if (stored && stored->filter == filter && stored->position == add.position()) return {.unchanged = 1};
  stored = std::make_shared<const StoredFilter>(
      StoredFilter{filter, add.position(), attribution_of(record), compile_failure(filter.match)});
  compile_filters(state, now);
  return {.changed = 1};
}

bool is_in_config(const std::string& name, const State& state) {
  return std::ranges::count(state.config->filters, name, &Filter::name) > 0;
}

void check_settings(const Filter& filter, const State& state) {
  constexpr std::size_t longest_name = 64;
  const std::string_view name = std::string_view{filter.name}.substr(filter.name.find('/') + 1);
  if (!is_word(name, "._-") || name.size() > longest_name)
    throw RequestError("name",
                       fmt::format("must be 1 to {} of a-z, A-Z, 0-9, '.', '_' and '-'", longest_name));
  api::parse_field("match", [&] { return filters::compile(filter.match); });
  const bool limits = filter.action == config::FilterAction::limit;
  if (limits && !filter.limit.is_on())
    throw RequestError("limit", R"(needs a rate of packets, such as "1000/s")");
  if (!limits && filter.limit.is_on()) throw RequestError("limit", R"(needs the action "limit")");
  for (const std::string& service : filter.services) {
    if (state.snapshot.services->named(service) == nullptr)
      throw RequestError("services", "no service is named " + quote(service));
  }
}

void check_room(const Filter& filter, const State& state, Instant now) {
  if (is_in_config(filter.name, state))
    throw api::conflict(fmt::format("the config has a filter {}: change it there", filter.name));
  const std::string owner = filter.name.substr(0, filter.name.find('/') + 1);
  std::size_t all = 0;
  std::size_t of_customers = 0;
  std::size_t of_owner = 0;
  for (const auto& [name, stored] : state.filters) {
    if (name == filter.name || stored->filter.expires <= now) continue;
    ++all;
    if (stored->filter.is_customers()) ++of_customers;
    if (name.starts_with(owner)) ++of_owner;
  }
  if (all >= Filter::kMost)
    throw api::conflict(fmt::format("{} filters have been added already, which is the most", Filter::kMost));
  if (!filter.is_customers()) return;
  if (of_owner >= Filter::kMostOfCustomer)
    throw api::conflict(fmt::format("a service's token can add {} filters at most", Filter::kMostOfCustomer));
  // Half are kept for the operator.
  if (of_customers >= Filter::kMost / 2)
    throw api::conflict(
        fmt::format("services' tokens have added {} filters, which is the most", of_customers));
}

std::uint64_t position_for(const std::string& name, const State& state, Instant now) {
  const auto present = state.filters.find(name);
  if (present != state.filters.end() && now < present->second->filter.expires)
    return present->second->position;
  const std::vector<const StoredFilter*> all = stored_filters(state);
  return all.empty() ? 0 : all.back()->position + 1;
}

}  // namespace

Applied apply_filter_record(const v1::Record& record, State& state, Instant now) {
  if (record.has_add_filter()) return put_filter(record, state, now);
  return record.has_remove_filter() ? erase_filter(record.remove_filter().name(), state, now) : Applied{};
}

std::vector<const StoredFilter*> stored_filters(const State& state) {
  std::vector<const StoredFilter*> all;
  all.reserve(state.filters.size());
  for (const auto& [name, stored] : state.filters) all.push_back(stored.get());
  std::ranges::stable_sort(all, {}, &StoredFilter::position);
  return all;
}

std::string fault_of(const StoredFilter& stored, const State& state) {
  return is_in_config(stored.filter.name, state) ? "the config has a filter of that name"
                                                 : stored.compile_failure;
}

void compile_filters(State& state, Instant now) {
  std::erase_if(state.filters, [&](const auto& entry) { return entry.second->filter.expires <= now; });
  std::vector<Filter> in_force = state.config->filters;
  for (const StoredFilter* stored : stored_filters(state)) {
    if (fault_of(*stored, state).empty()) in_force.push_back(stored->filter);
    state.next_expiry = std::min(state.next_expiry, stored->filter.expires);
  }
  // So that a customer's `pass` skips none of the operator's.
  std::ranges::stable_sort(in_force, {}, &Filter::is_customers);
  state.snapshot.filters =
      std::make_shared<filters::FilterSet>(in_force, *state.snapshot.services, state.snapshot.filters.get());
}

v1::Filter to_message(const Filter& filter) {
  v1::Filter message;
  message.set_name(filter.name);
  message.set_match(filter.match);
  message.set_action(std::string{name_of(filter.action)});
  if (filter.limit.is_on()) message.set_limit(config::to_string(filter.limit));
  message.mutable_services()->Add(filter.services.begin(), filter.services.end());
  message.set_observe(filter.observe);
  if (filter.expires != kNever) *message.mutable_expires() = api::to_timestamp(filter.expires);
  return message;
}

Filter from_message(const v1::Filter& message) {
  const std::optional<config::FilterAction> action = config::filter_action_named(message.action());
  if (!action) throw Error("it holds a filter with the unknown action " + quote(message.action()));
  const config::Rate limit = message.limit().empty() ? config::Rate{} : config::parse_rate(message.limit());
  if (message.name().empty() || (action == config::FilterAction::limit && !limit.is_on()))
    throw Error("it holds a filter without its name or its limit");
  return {.name = message.name(),
          .match = message.match(),
          .action = *action,
          .limit = limit,
          .services = {message.services().begin(), message.services().end()},
          .observe = message.observe(),
          .expires = expiry_of(message)};
}

v1::Record filter_record(const Filter& filter, std::uint64_t position) {
  v1::Record record;
  *record.mutable_add_filter()->mutable_filter() = to_message(filter);
  record.mutable_add_filter()->set_position(position);
  return record;
}

Committed add_filter(Store& store, Filter filter, const Attribution& made) {
  const std::shared_ptr<const State> state = store.state();
  filter.match = filters::on_one_line(filter.match);
  check_settings(filter, *state);
  check_room(filter, *state, made.time);
  v1::Record record = filter_record(filter, position_for(filter.name, *state, made.time));
  record.set_actor(made.actor);
  record.set_comment(made.comment);
  return store.commit(std::move(record), made.time);
}

}  // namespace seawall::state
