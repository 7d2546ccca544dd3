#pragma once

#include "config/config.hpp"
#include "lists/geoip.hpp"

namespace seawall::admin {

// Sets the message's `network`, if the config has a database that knows the address.
void set_network(auto& message, Address address, const config::Config& config) {
  const lists::Owner owner = config.geoip ? config.geoip->owner_of(address) : lists::Owner{};
  if (owner.asn == 0 && owner.country.empty()) return;
  message.mutable_network()->set_asn(owner.asn);
  message.mutable_network()->set_name(owner.name);
  message.mutable_network()->set_country(owner.country);
}

}  // namespace seawall::admin
