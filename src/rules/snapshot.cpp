#include "rules/snapshot.hpp"

#include "filters/filter_set.hpp"

namespace seawall::rules {
namespace {

using tables::Listing;

std::shared_ptr<tables::PrefixTable> make_lists(const config::ListsConfig& config,
                                                const config::ServiceMap& services) {
  auto lists = std::make_shared<tables::PrefixTable>();
  const auto add_lists = [&](const std::vector<config::PrefixList>& all, Listing listing) {
    for (std::uint32_t index = 0; index < all.size(); ++index) {
      const config::Service* owner =
          all[index].service.empty() ? nullptr : services.named(all[index].service);
      if (owner == nullptr && !all[index].service.empty()) continue;
      lists->put_all(
          all[index].prefixes,
          {.listing = listing, .service = owner != nullptr ? owner->id : kNoService, .source_id = index});
    }
  };
  add_lists(config.allow, Listing::allowed);
  add_lists(config.block, Listing::blocked);
  add_lists(config.trusted_proxies, Listing::trusted);
  for (const config::Service& service : services.all()) {
    if (service.own_lists.allow) lists->replace_for(service.id, Listing::allowed);
    if (service.own_lists.block) lists->replace_for(service.id, Listing::blocked);
    if (service.own_lists.trusted_proxies) lists->replace_for(service.id, Listing::trusted);
    if (const config::Service* listener = services.listener_of(service))
      lists->set_listener(service.id, listener->id, service.enforce.value_or(true));
  }
  return lists;
}

}  // namespace

tables::Listing Snapshot::listing_of(Address address, ServiceId service, Instant now) const {
  const auto match = [&](Address form) {
    return lists->may_hold(form) ? lists->match(form, service, now) : tables::Listing::none;
  };
  return address.is_nat64() ? std::max(match(address), match(address.untranslated())) : match(address);
}

Snapshot make_snapshot(const config::Config& config) {
  const auto services = std::make_shared<const config::ServiceMap>(config.services);
  const auto has_service_that = [&](std::optional<bool> enforces) {
    return std::ranges::count(config.services, enforces, &config::Service::enforce) > 0;
  };
  Snapshot snapshot{.enforce = config.enforce,
                    .has_enforcing_service = has_service_that(true),
                    .has_observing_service = has_service_that(false),
                    .mode = config.mode,
                    .topology = config.ports ? config.ports->topology : config::Topology::symmetric,
                    .bypass_precedes_resets = !config.failure.hook.empty() && config.ports &&
                                              !(config.ports->outside.is_kernel_backed() &&
                                                config.ports->inside.is_kernel_backed()),
                    .escalation = config.escalation,
                    .unproven_replies = config.unproven_replies,
                    .services = services,
                    .lists = make_lists(config.lists, *services),
                    .filters = std::make_shared<filters::FilterSet>(config.filters, *services),
                    .rules = std::make_shared<RuleSet>(config.rules, config.patterns, services),
                    .pass_keys = std::make_shared<challenge::PassKeys>(),
                    .challenge = std::make_shared<config::ChallengeSettings>(config.challenge),
                    .client_header = config.lists.client_header};
  if (config.ports && config.ports->routing) {
    snapshot.is_routed = snapshot.bypass_precedes_resets = true;
    snapshot.shares_cookies = config.fleet != nullptr;
    snapshot.inspector_has_address = config.ports->routing->inspector_has_address();
  }
  for (const config::Service& service : config.services) snapshot.service_modes[service.id] = service.mode;
  return snapshot;
}

}  // namespace seawall::rules
