#pragma once

#include <memory>
#include <unordered_map>

#include "rules/regulars.hpp"
#include "seawall/base/time.hpp"

namespace seawall::learning {

// The clients whose requests were sampled in calm time. Those that came back are the regulars.
class ClientHistory {
 public:
  static constexpr std::size_t kMostClients = 200'000;

  struct Key {
    ClientId client;
    ServiceId service = kNoService;

    friend bool operator==(const Key&, const Key&) = default;
  };
  // The times are seconds.
  struct Record {
    std::uint32_t first_seen = 0;
    std::uint32_t last_seen = 0;
    std::uint32_t in_last_minute = 0;  // Requests in the clock's minute of `last_seen`.
    std::uint32_t in_busiest_minute = 0;

    bool is_regular() const { return last_seen >= first_seen + 20; }
  };

  void add(Key key, std::uint32_t requests, Instant now);
  void restore(Key key, const Record& record);

  // Renews regulars(), less often the more there are. True if they have changed.
  bool renew_if_due(Instant now);
  // Null if there are none.
  const std::shared_ptr<const rules::Regulars>& regulars() const { return regulars_; }
  std::size_t regulars_of(ServiceId service) const { return counts_.empty() ? 0 : counts_[service]; }
  const auto& records() const { return records_; }

 private:
  struct Hash {
    Hash() : keyed(Seed::random()) {}

    std::size_t operator()(const Key& key) const { return keyed(key.client.bits(), key.service); }

    KeyedHash keyed;
  };

  void make_room();

  std::unordered_map<Key, Record, Hash> records_;
  std::shared_ptr<const rules::Regulars> regulars_;
  std::vector<std::size_t> counts_;
  bool has_changed_ = false;
  Instant next_renewal_;
  Instant next_expiry_;
};

}  // namespace seawall::learning
