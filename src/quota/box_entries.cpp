#include "box_entries.hpp"

namespace seawall::quota {

void BoxEntries::add(Digest key, std::string_view text, Instant expires, Instant now) {
  const bool full = size(now) == capacity_;
  auto stay = stays_.find(key);
  if (stay == stays_.end()) {
    if (full) {
      while (refile_first()) {
      }
      remove(by_expiry_.begin()->second, now);
      ++evictions_;
    }
    stay = stays_.emplace(key, Stay{.filed = expires, .address = Address::parse(text)}).first;
    by_expiry_.emplace(expires, key);
  }
  if (expires <= stay->second.expires) return;
  stay->second.expires = expires;
  if (stay->second.address) watcher_({*stay->second.address, expires});
}

bool BoxEntries::has(Digest key, Instant now) const {
  if (stays_.empty()) return false;
  const auto stay = stays_.find(key);
  return stay != stays_.end() && stay->second.expires > now;
}

bool BoxEntries::remove(Digest key, Instant now) {
  const auto node = stays_.extract(key);
  if (node.empty()) return false;
  const Stay& stay = node.mapped();
  by_expiry_.erase({stay.filed, key});
  if (stay.expires <= now) return false;
  if (stay.address) watcher_({*stay.address, Instant{}});
  return true;
}

std::size_t BoxEntries::size(Instant now) {
  while (!by_expiry_.empty() && by_expiry_.begin()->first <= now) {
    if (!refile_first()) remove(by_expiry_.begin()->second, now);
  }
  return stays_.size();
}

// False if it was in its right place.
bool BoxEntries::refile_first() {
  Stay& stay = stays_.at(by_expiry_.begin()->second);
  if (stay.filed == stay.expires) return false;
  auto node = by_expiry_.extract(by_expiry_.begin());
  node.value().first = stay.filed = stay.expires;
  by_expiry_.insert(std::move(node));
  return true;
}

void BoxEntries::retell_addresses(Instant now) const {
  for (const auto& [key, stay] : stays_) {
    if (stay.address && stay.expires > now) watcher_({*stay.address, stay.expires});
  }
}

}  // namespace seawall::quota
