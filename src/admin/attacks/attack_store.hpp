#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "seawall/base/time.hpp"
#include "seawall/v1/admin.pb.h"

namespace seawall::admin {

// The records of attacks, each with a file ID.record and a file ID.pcap. When they take too much, the oldest
// that have ended go. Any thread may read it, and one at a time may call flush().
class AttackStore {
 public:
  static constexpr Duration kSavePeriod = std::chrono::seconds{10};

  // What a listing selects by.
  struct Heading {
    std::uint32_t id = 0;
    std::string service;
    Instant since;
    Instant until;
  };

  // A record that was ongoing when it was last written becomes an interrupted one.
  explicit AttackStore(std::filesystem::path directory, std::size_t most_bytes = 64 << 20);

  std::uint32_t next_id();
  // Adds or replaces a record, in memory.
  void put(const v1::Attack& attack, std::string pcap);
  // Writes up to `most` records: an ongoing one once in kSavePeriod, and any other at once. Throws Error, and
  // then tries that record again after kSavePeriod.
  void flush(std::size_t most, Instant now);

  // The latest first.
  std::vector<std::uint32_t> select(const std::function<bool(const Heading&)>& is_wanted) const;
  std::optional<v1::Attack> find(std::uint32_t id) const;
  // Throws Error if the file has gone.
  std::string pcap_of(std::uint32_t id) const;
  // For the operator: what could not be read. Empty if all was well.
  const std::string& damage() const { return damage_; }

 private:
  struct Stored {
    Heading heading;
    bool is_ongoing = false;
    std::string record;
    std::string pcap;       // Until it is written.
    std::size_t bytes = 0;  // Of both files, in whole blocks. Enough for the old ones and the new.
    std::uint64_t version = 0;
    bool is_written = false;
    Instant next_write;
  };

  void load(const std::filesystem::path& file);
  Stored& keep(const v1::Attack& attack, std::size_t pcap_bytes);
  void remove_oldest();
  std::filesystem::path path_of(std::uint32_t id, std::string_view extension) const;

  const std::filesystem::path directory_;
  const std::size_t most_bytes_;
  std::string damage_;
  mutable std::mutex mutex_;
  std::map<std::uint32_t, Stored> records_;
  std::size_t bytes_ = 0;
  std::uint32_t last_id_ = 0;
};

}  // namespace seawall::admin
