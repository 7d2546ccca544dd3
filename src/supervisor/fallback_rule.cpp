#include "supervisor/fallback_rule.hpp"

#include <algorithm>

namespace seawall::supervisor {
namespace {

template <typename T>
void serialise(std::string& bytes, const T& item) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&item), sizeof item);
  } else {
    serialise(bytes, item.size());
    for (const auto& element : item) serialise(bytes, element);
  }
}

template <typename T>
bool deserialise(std::string_view& bytes, T& item) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    if (bytes.size() < sizeof item) return false;
    bytes.copy(reinterpret_cast<char*>(&item), sizeof item);
    bytes.remove_prefix(sizeof item);
    return true;
  } else {
    std::size_t size = 0;
    if (!deserialise(bytes, size) || size > bytes.size()) return false;
    item.resize(size);
    return std::ranges::all_of(item, [&](auto& element) { return deserialise(bytes, element); });
  }
}

}  // namespace

std::string FallbackRule::to_bytes() const {
  std::string bytes;
  serialise(bytes, wire);
  serialise(bytes, shut_services);
  serialise(bytes, filter.from_outside);
  serialise(bytes, filter.from_inside);
  if (!shut_prefixes.empty()) serialise(bytes, shut_prefixes);
  return bytes;
}

FallbackRule FallbackRule::from_bytes(std::string_view bytes) {
  FallbackRule rule;
  const bool whole = deserialise(bytes, rule.wire) && deserialise(bytes, rule.shut_services) &&
                     deserialise(bytes, rule.filter.from_outside) &&
                     deserialise(bytes, rule.filter.from_inside) &&
                     (bytes.empty() || deserialise(bytes, rule.shut_prefixes));
  return whole ? rule : FallbackRule{Wire::shut};
}

FallbackRule fallback_for(const config::Config& config, const rules::Snapshot& policy, bool maintenance) {
  if (maintenance || config.failure.action == config::OnFailure::bypass) return {Wire::bypass};
  if (config.failure.action == config::OnFailure::shut) return {Wire::shut};
  FallbackRule rule{Wire::bypass};
  for (const config::Service& service : config.services) {
    if (!policy.enforces(service) || policy.mode_of(service) != config::Mode::fail_closed) continue;
    rule.wire = Wire::shut;
    rule.shut_services.push_back(service.name);
    if (policy.is_routed) std::ranges::copy(service.addresses, std::back_inserter(rule.shut_prefixes));
  }
  std::ranges::sort(rule.shut_prefixes);
  return rule;
}

FallbackRule with_filter(FallbackRule rule, const config::ServiceMap& services) {
  if (!rule.is_partial() || !rule.shut_prefixes.empty()) return rule;
  std::optional<BypassFilter> filter = compile_bypass_filter(services, rule.shut_services);
  if (!filter) return {Wire::shut};
  rule.filter = std::move(*filter);
  return rule;
}

void SharedFallbackRule::store(const FallbackRule& rule) {
  Slot& slot = memory_->slots[(memory_->stores + 1) % 2];
  slot.size = rule.to_bytes().copy(slot.bytes.data(), slot.bytes.size());
  ++memory_->stores;
}

FallbackRule SharedFallbackRule::load() const {
  for (std::uint64_t stores = 0; (stores = memory_->stores) != 0;) {
    const Slot& slot = memory_->slots[stores % 2];
    const std::string bytes{slot.bytes.data(), slot.size};
    if (stores == memory_->stores) return FallbackRule::from_bytes(bytes);
  }
  return {};
}

}  // namespace seawall::supervisor
