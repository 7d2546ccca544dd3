#pragma once

#include <functional>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "seawall/quota/digest.hpp"
#include "seawall/quota/local.hpp"

namespace seawall::quota {

// One box's entries, in the order of their expiry.
class BoxEntries {
 public:
  using Watcher = std::function<void(const BoxedAddress&)>;

  // Counts in `evictions` when it drops an entry that had not expired.
  BoxEntries(std::size_t capacity, std::uint64_t& evictions, Watcher watcher)
      : capacity_(capacity), evictions_(evictions), watcher_(std::move(watcher)) {}

  void add(Digest key, std::string_view text, Instant expires, Instant now);
  bool has(Digest key, Instant now) const;
  bool remove(Digest key, Instant now);

  // Erases what has expired.
  std::size_t size(Instant now);
  void retell_addresses(Instant now) const;

 private:
  struct Stay {
    Instant expires;
    // Its place in `by_expiry_`. Each check over the limit extends a stay, so that is put right only once it
    // comes first.
    Instant filed;
    std::optional<Address> address;
  };

  bool refile_first();

  std::size_t capacity_;
  std::uint64_t& evictions_;
  Watcher watcher_;
  std::unordered_map<Digest, Stay> stays_;
  std::set<std::pair<Instant, Digest>> by_expiry_;
};

}  // namespace seawall::quota
