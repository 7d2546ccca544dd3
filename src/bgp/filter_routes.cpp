#include "bgp/filter_routes.hpp"

#include <fmt/core.h>

#include "bgp/filter_plan.hpp"
#include "seawall/base/error.hpp"

namespace seawall::bgp {
namespace {

using Entry = filters::FilterSet::Entry;

// Ethernet's preamble, checksum and gap between frames.
constexpr double kOverheadBytes = 24;
// A filter that matches less of the port's bytes is not worth the routers' room.
constexpr double kLeastShare = 0.01;

// A port's counters start again when it does.
double increase(std::uint64_t before, std::uint64_t after) {
  return after > before ? static_cast<double>(after - before) : 0;
}

// All packets are taken to be as long as those to services.
double bits_between(const PortReading& before, const PortReading& after) {
  const double packets = increase(before.packets, after.packets);
  if (packets == 0) return 0;
  const double each = increase(before.bytes, after.bytes) / packets + kOverheadBytes;
  return 8 * each * increase(before.offered, after.offered);
}

}  // namespace

// The filters' and signatures' routes, each worked out when it is first needed under a state.
struct FilterRoutes::Plans {
  struct Translation {
    std::vector<FlowMatch> matches;
    std::string obstacle;
  };

  const Entry* find(const std::string& name, const state::State& state) const {
    if (const Entry* filter = state.snapshot.filters->named(name)) return filter;
    const auto signature = signatures.find(name);
    return signature == signatures.end() ? nullptr : &signature->second;
  }

  const FilterPlan& of(const Entry& entry, const std::shared_ptr<const state::State>& state, Instant now) {
    if (planned_for.lock() != state) forget();
    planned_for = state;
    const auto [plan, is_new] = by_name.try_emplace(entry.filter.name);
    if (!is_new) return plan->second;
    if (entry.filter.action != config::FilterAction::drop || entry.filter.observe)
      return plan->second = {.obstacle = "only a filter that drops is announced"};
    const Translation& translation = translate(entry);
    if (!translation.obstacle.empty()) return plan->second = {.obstacle = translation.obstacle};
    if (!planner) planner.emplace(*state, peers, now);
    return plan->second = planner->plan(entry, translation.matches);
  }

  const Translation& translate(const Entry& entry) {
    if (translations.size() > 4 * config::Filter::kMost) translations.clear();
    const auto [translation, is_new] = translations.try_emplace(entry.filter.match);
    try {
      if (is_new) translation->second.matches = to_flowspec(entry.program->code());
    } catch (const Error& error) {
      translation->second.obstacle = error.what();
    }
    return translation->second;
  }

  void forget() {
    planner.reset();
    by_name.clear();
  }

  std::map<std::string, Entry> signatures;
  std::vector<Prefix> peers;
  std::weak_ptr<const state::State> planned_for;  // A state would keep old lists alive.
  std::optional<FilterPlanner> planner;
  std::map<std::string, FilterPlan> by_name;
  std::map<std::string, Translation> translations;  // By expression.
};

FilterRoutes::FilterRoutes(const state::Store& store)
    : store_(store), config_(*store.state()->config->bgp), plans_(std::make_unique<Plans>()) {}

FilterRoutes::~FilterRoutes() = default;

void FilterRoutes::set_signatures(std::span<const config::Filter> signatures) {
  if (!config_.announce_filters) return;
  const std::lock_guard lock{mutex_};
  std::map<std::string, Entry> next;
  for (const config::Filter& signature : signatures) {
    const auto known = plans_->signatures.find(signature.name);
    const bool is_same = known != plans_->signatures.end() && known->second.filter.match == signature.match;
    next[signature.name] = {.filter = signature,
                            .program = is_same ? known->second.program
                                               : std::make_shared<const filters::Program>(signature.match)};
  }
  for (const auto& [name, before] : plans_->signatures) {
    if (!next.contains(name) || next.at(name).filter != before.filter) plans_->by_name.erase(name);
  }
  plans_->signatures = std::move(next);
}

void FilterRoutes::renew(const config::Filter& filter, std::uint64_t bytes, Instant now) {
  Lease& lease = leases_[filter.name];
  lease.filter = filter;
  lease.expires = now + config_.announce_for;
  lease.bytes = bytes;
}

void FilterRoutes::measure(const PortReading& reading, Instant now) {
  if (!config_.announce_filters) return;
  const std::shared_ptr<const state::State> state = store_.state();
  const std::lock_guard lock{mutex_};
  const auto [before, then] = last_reading_.value_or(std::pair{reading, now});
  last_reading_ = {reading, now};
  const std::uint64_t line_rate = config_.line_rate != 0 ? config_.line_rate : reading.bits_per_second;
  const double room = static_cast<double>(line_rate) * std::chrono::duration<double>{now - then}.count();
  load_ = room > 0 ? bits_between(before, reading) / room : 0;
  const bool is_nearly_full = load_ * 100 >= config_.announce_above;

  std::map<std::string, std::uint64_t> earlier_bytes = std::exchange(last_bytes_, {});
  for (const Entry& entry : state->snapshot.filters->entries()) {
    const std::uint64_t total = last_bytes_[entry.filter.name] = entry.counters->totals().bytes;
    const double bytes = increase(earlier_bytes[entry.filter.name], total);
    if (is_nearly_full && bytes >= kLeastShare * increase(before.bytes, reading.bytes))
      renew(entry.filter, static_cast<std::uint64_t>(bytes), now);
  }
  if (!is_nearly_full) return;
  for (const auto& [name, signature] : plans_->signatures) renew(signature.filter, UINT64_MAX, now);
}

std::vector<std::vector<Route>> FilterRoutes::wanted(const std::vector<Prefix>& peers, Instant now) {
  const std::shared_ptr<const state::State> state = store_.state();
  const std::lock_guard lock{mutex_};
  if (std::exchange(plans_->peers, peers) != peers) plans_->forget();
  std::erase_if(leases_, [&](const auto& each) {
    const auto& [name, lease] = each;
    const Entry* entry = plans_->find(name, *state);
    return entry == nullptr || entry->filter.match != lease.filter.match ||
           std::min(lease.expires, entry->filter.expires) <= now;
  });
  std::vector<const Lease*> ranked;
  for (auto& [name, lease] : leases_) {
    lease.routes = plans_->of(*plans_->find(name, *state), state, now).routes;
    if (!lease.routes.empty()) ranked.push_back(&lease);
  }
  // What is announced stays, or two filters that do not fit together would take turns.
  std::ranges::stable_sort(ranked, std::greater{}, [&](const Lease* lease) {
    return std::pair{announced_.contains(lease->filter.name), lease->bytes};
  });
  std::vector<std::vector<Route>> routes;
  routes.reserve(ranked.size());
  for (const Lease* lease : ranked) routes.push_back(lease->routes);
  return routes;
}

void FilterRoutes::set_announced(const std::set<Route>& announced) {
  const std::lock_guard lock{mutex_};
  const auto is_held = [&](const Route& route) { return announced.contains(route); };
  std::erase_if(announced_, [&](const auto& each) {
    const auto lease = leases_.find(each.first);
    if (lease != leases_.end() && std::ranges::any_of(lease->second.routes, is_held)) return false;
    changes_.push_back({each.second, false});
    return true;
  });
  for (const auto& [name, lease] : leases_) {
    if (!lease.routes.empty() && std::ranges::all_of(lease.routes, is_held) &&
        announced_.emplace(name, lease.filter).second)
      changes_.push_back({lease.filter, true});
  }
}

std::vector<FilterRoutes::Change> FilterRoutes::take_changes() {
  const std::lock_guard lock{mutex_};
  return std::exchange(changes_, {});
}

bool FilterRoutes::is_announced(const std::string& name) const {
  const std::lock_guard lock{mutex_};
  return announced_.contains(name);
}

std::size_t FilterRoutes::announced() const {
  const std::lock_guard lock{mutex_};
  return announced_.size();
}

std::string FilterRoutes::describe(const std::string& name, Instant now) {
  const std::shared_ptr<const state::State> state = store_.state();
  const std::lock_guard lock{mutex_};
  const Entry* entry = plans_->find(name, *state);
  if (!config_.announce_filters || entry == nullptr) return "";
  if (const FilterPlan& plan = plans_->of(*entry, state, now); plan.routes.empty())
    return "no: " + plan.obstacle;
  if (announced_.contains(name)) return "announced";
  if (!leases_.contains(name)) return "ready";
  return config_.dry_run ? "dry-run" : "waiting";
}

double FilterRoutes::load() const {
  const std::lock_guard lock{mutex_};
  return load_;
}

std::vector<std::string> FilterRoutes::warnings() const {
  const std::lock_guard lock{mutex_};
  if (config_.line_rate != 0 || !last_reading_ || last_reading_->first.bits_per_second != 0) return {};
  return {"the outside port reports no speed, so no filter is announced: set bgp.line_rate"};
}

}  // namespace seawall::bgp
