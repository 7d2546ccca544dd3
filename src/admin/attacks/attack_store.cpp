#include "admin/attacks/attack_store.hpp"

#include <fmt/core.h>

#include "api/attack_text.hpp"
#include "api/text.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "seawall/base/error.hpp"

namespace seawall::admin {
namespace {

namespace fs = std::filesystem;

std::size_t in_whole_blocks(std::size_t bytes) {
  constexpr std::size_t block = 4096;
  return (bytes + block - 1) / block * block;
}

}  // namespace

AttackStore::AttackStore(fs::path directory, std::size_t most_bytes)
    : directory_(std::move(directory)), most_bytes_(most_bytes) {
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator{directory_, missing}) {
    try {
      load(entry.path());
    } catch (const Error& error) {
      damage_ = printable(fmt::format("an attack's record is left out: {}", error.what()));
    }
  }
}

void AttackStore::load(const fs::path& file) {
  const std::optional<std::uint32_t> id = parse_number<std::uint32_t>(file.stem().string());
  if (!id) return;
  last_id_ = std::max(last_id_, *id);
  if (file.extension() != ".record") return;
  v1::Attack attack;
  if (!attack.ParseFromString(read_file(file)) || attack.id() != *id)
    throw Error(file.string() + " is damaged; remove it");
  if (attack.ongoing()) {
    attack.set_ongoing(false);
    attack.set_interrupted(true);
    attack.set_summary(api::summarize(attack));
  }
  keep(attack, FileVersion::at(path_of(*id, "pcap")).value_or(FileVersion{}).size).is_written = true;
}

fs::path AttackStore::path_of(std::uint32_t id, std::string_view extension) const {
  return directory_ / fmt::format("{}.{}", id, extension);
}

std::uint32_t AttackStore::next_id() {
  const std::lock_guard lock{mutex_};
  return ++last_id_;
}

AttackStore::Stored& AttackStore::keep(const v1::Attack& attack, std::size_t pcap_bytes) {
  Stored& stored = records_[attack.id()];
  stored.heading = {attack.id(), attack.service(), api::to_instant(attack.since()),
                    api::to_instant(attack.until())};
  stored.is_ongoing = attack.ongoing();
  stored.record = attack.SerializeAsString();
  const std::size_t bytes =
      std::max(stored.bytes, in_whole_blocks(stored.record.size()) + in_whole_blocks(pcap_bytes));
  bytes_ += bytes - std::exchange(stored.bytes, bytes);
  return stored;
}

void AttackStore::put(const v1::Attack& attack, std::string pcap) {
  const std::lock_guard lock{mutex_};
  Stored& stored = keep(attack, pcap.size());
  stored.pcap = std::move(pcap);
  stored.is_written = false;
  ++stored.version;
  if (!attack.ongoing()) stored.next_write = {};
}

// The latest stays, so that its id is not given again after a restart.
void AttackStore::remove_oldest() {
  for (auto oldest = records_.begin(); bytes_ > most_bytes_ && std::next(oldest) != records_.end();) {
    if (oldest->second.is_ongoing) {
      ++oldest;
      continue;
    }
    std::error_code never_written;
    for (const std::string_view extension : {"pcap", "record"})
      fs::remove(path_of(oldest->first, extension), never_written);
    bytes_ -= oldest->second.bytes;
    oldest = records_.erase(oldest);
  }
}

void AttackStore::flush(std::size_t most, Instant now) {
  std::unique_lock lock{mutex_};
  remove_oldest();
  if (bytes_ > most_bytes_) return;
  std::vector<std::pair<Instant, std::uint32_t>> due;
  for (const auto& [id, stored] : records_) {
    if (!stored.is_written && stored.next_write <= now) due.emplace_back(stored.next_write, id);
  }
  std::ranges::sort(due);
  due.resize(std::min(most, due.size()));
  for (const auto& [time, id] : due) {
    Stored& stored = records_.at(id);
    stored.next_write = now + kSavePeriod;
    const Stored copy = stored;
    lock.unlock();
    // The record first, as a crash must not leave a sample that nothing counts or removes.
    replace_file(path_of(id, "record"), copy.record);
    replace_file(path_of(id, "pcap"), copy.pcap);
    lock.lock();
    stored.is_written = stored.version == copy.version;
    if (stored.is_written) std::string{}.swap(stored.pcap);
  }
}

std::vector<std::uint32_t> AttackStore::select(const std::function<bool(const Heading&)>& is_wanted) const {
  const std::lock_guard lock{mutex_};
  std::vector<std::uint32_t> ids;
  for (const auto& [id, stored] : records_) {
    if (is_wanted(stored.heading)) ids.push_back(id);
  }
  std::ranges::reverse(ids);
  return ids;
}

std::optional<v1::Attack> AttackStore::find(std::uint32_t id) const {
  const std::lock_guard lock{mutex_};
  const auto found = records_.find(id);
  v1::Attack attack;
  if (found == records_.end() || !attack.ParseFromString(found->second.record)) return std::nullopt;
  return attack;
}

std::string AttackStore::pcap_of(std::uint32_t id) const {
  {
    const std::lock_guard lock{mutex_};
    if (const auto found = records_.find(id); found != records_.end() && !found->second.is_written)
      return found->second.pcap;
  }
  return read_file(path_of(id, "pcap"));
}

}  // namespace seawall::admin
