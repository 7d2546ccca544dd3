#include "bgp/diversions.hpp"

#include <fmt/core.h>

#include <utility>

#include "api/request_error.hpp"
#include "api/text.hpp"

namespace seawall::bgp {
namespace {

// Empty if nothing is in the way.
std::string_view obstacle_to(const Prefix& prefix, const Obstacles& obstacles) {
  if (obstacles.stalled) return "stalled";
  if (obstacles.no_gateway[config::family_of(prefix.first())]) return "no-gateway";
  // An unused address of a prefix loops by the router's default route, while the others are delivered.
  if (!prefix.is_host() && obstacles.carries_connections) return "";
  const bool loops = std::ranges::any_of(obstacles.loops, [&](Address one) { return prefix.contains(one); });
  return loops ? "loop" : "";
}

}  // namespace

Diversions::Diversions(std::filesystem::path file) : file_(std::move(file)) {
  saved_version_ = FileVersion::at(file_);
  if (!saved_version_) return;
  v1::StoredDiversions stored;
  if (!stored.ParseFromString(read_file(file_))) {
    damage_ = fmt::format("{} is damaged, so its diversions are lost. It is kept as {}", file_.string(),
                          back_up_damaged_file(file_).string());
    changed_ = true;
    return;
  }
  draining_ = stored.draining();
  for (const v1::Diversion& diversion : stored.diversions()) by_target_[diversion.target()] = diversion;
}

std::vector<const config::Service*> Diversions::services_of(const std::string& target,
                                                            const config::ServiceMap& services) {
  if (const config::Service* named = services.named(target)) return {named};
  const std::optional<Address> address = Address::parse(target);
  if (!address) return {};
  std::vector<const config::Service*> found;
  for (const config::Service& service : services.all()) {
    if (!service.is_listener &&
        std::ranges::any_of(service.addresses, [&](const Prefix& own) { return own.contains(*address); }))
      found.push_back(&service);
  }
  return found;
}

void Diversions::add(const v1::Diversion& diversion) {
  if (by_target_.size() >= kMostTargets && !by_target_.contains(diversion.target()))
    throw api::conflict(fmt::format("there are {} diversions already", kMostTargets));
  by_target_[diversion.target()] = diversion;
  changed_ = true;
}

std::size_t Diversions::remove(const std::string& target, const config::ServiceMap& services) {
  const config::Service* named = services.named(target);
  const std::size_t removed = std::erase_if(by_target_, [&](const auto& entry) {
    return entry.first == target ||
           (named != nullptr && std::ranges::count(services_of(entry.first, services), named) > 0);
  });
  changed_ = changed_ || removed > 0;
  return removed;
}

std::vector<std::string> Diversions::expire(Instant now) {
  std::vector<std::string> expired;
  for (const auto& [target, diversion] : by_target_) {
    if (diversion.has_expires() && api::to_instant(diversion.expires()) <= now) expired.push_back(target);
  }
  for (const std::string& target : expired) by_target_.erase(target);
  changed_ = changed_ || !expired.empty();
  return expired;
}

void Diversions::set_draining(bool on) {
  changed_ = std::exchange(draining_, on) != on || changed_;
}

Diversions::Plan Diversions::plan(const config::ServiceMap& services, const config::RoutingConfig& routing,
                                  const Obstacles& obstacles,
                                  const std::function<bool(const Prefix&)>& stays_shut) const {
  Plan plan;
  const std::string_view by_operator = draining_ ? "draining" : obstacles.bypassed ? "bypassed" : "";
  const auto add_prefix = [&](v1::Diversion& diversion, const Prefix& prefix) {
    if (!routing.outside.address[config::family_of(prefix.first())]) return;
    diversion.add_prefixes(prefix.to_string());
    const std::string_view obstacle = by_operator.empty() ? obstacle_to(prefix, obstacles) : by_operator;
    if (obstacle.empty()) {
      plan.announce.insert(prefix);
      return;
    }
    diversion.set_state(std::string{obstacle});
    if (by_operator.empty() && stays_shut(prefix)) plan.keep.insert(prefix);
  };

  for (const config::Service& service : services.all()) {
    if (service.is_listener || service.divert.value_or(routing.divert) != config::Divert::always) continue;
    v1::Diversion& diversion = plan.diversions.emplace_back();
    diversion.set_target(service.name);
    diversion.set_actor("config");
    for (const Prefix& prefix : service.addresses) add_prefix(diversion, prefix);
  }
  for (const auto& [target, stored] : by_target_) {
    v1::Diversion& diversion = plan.diversions.emplace_back(stored);
    for (const config::Service* service : services_of(target, services)) {
      for (const Prefix& prefix : service->addresses) add_prefix(diversion, prefix);
    }
  }
  return plan;
}

void Diversions::save() {
  if (!changed_ && FileVersion::at(file_) == saved_version_) return;
  v1::StoredDiversions stored;
  stored.set_draining(draining_);
  for (const auto& [target, diversion] : by_target_) *stored.add_diversions() = diversion;
  saved_version_ = replace_file(file_, stored.SerializeAsString());
  changed_ = false;
}

}  // namespace seawall::bgp
