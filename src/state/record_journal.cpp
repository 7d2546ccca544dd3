#include "state/record_journal.hpp"

#include <fmt/core.h>

#include "api/prefixes.hpp"
#include "base/log.hpp"
#include "state/state.hpp"

namespace seawall::state {
namespace {

using google::protobuf::Timestamp;

constexpr Duration kBetweenCompactions = std::chrono::seconds{10};
// In the year 2242, which leaves an Instant room for the longest duration.
constexpr std::int64_t kLatestSecond = (1LL << 33) - 1;

void move_time(Timestamp& time, Duration step) {
  if (step == Duration::zero()) return;
  const Duration rest = step + Duration{time.nanos()};
  const auto whole = std::chrono::floor<std::chrono::seconds>(rest);
  time.set_seconds(std::clamp<std::int64_t>(time.seconds() + whole.count(), 0, kLatestSecond));
  time.set_nanos(static_cast<std::int32_t>((rest - whole).count()));
}

// Moves the times that decide how long a record holds by the step of the clock since `written_in`. For a
// record of an earlier boot the step is unknown, so what is dated after `now` is moved to begin now: a clock
// that is behind then makes nothing last longer from here on than it was meant to last in all.
v1::Record with_corrected_times(v1::Record record, const std::optional<Boot>& written_in, Instant now) {
  const auto move_period = [&](Timestamp* start, Timestamp* end) {
    const Duration step = written_in ? written_in->step() : now - std::max(api::to_instant(*start), now);
    move_time(*start, step);
    if (end != nullptr) move_time(*end, step);
  };
  Timestamp* expires = nullptr;
  if (record.add().has_expires()) expires = record.mutable_add()->mutable_expires();
  if (record.add_challenge().has_expires()) expires = record.mutable_add_challenge()->mutable_expires();
  if (record.add_filter().filter().has_expires())
    expires = record.mutable_add_filter()->mutable_filter()->mutable_expires();
  move_period(record.mutable_time(), expires);
  if (!record.has_bans()) return record;
  for (v1::Standing& ban : *record.mutable_bans()->mutable_bans())
    move_period(ban.mutable_since(), ban.mutable_until());
  return record;
}

}  // namespace

RecordJournal::RecordJournal(std::filesystem::path path, Instant now, const Replay& replay)
    : file_(std::move(path), [&](std::string_view bytes) { return read(bytes, now, replay); }) {
  wants_compaction_ |= found_damage();
}

bool RecordJournal::read(std::string_view bytes, Instant now, const Replay& replay) try {
  // The checksum shows only that the bytes are unchanged, not that a store wrote them.
  v1::Record record;
  if (!record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return false;
  check_times(record, -kLatestSecond, kLatestSecond);
  api::unpack(record.past_event().prefixes());

  if (record.kind_case() == v1::Record::KIND_NOT_SET) unknown_records_.emplace_back(bytes);
  if (const std::optional<Boot> boot = Boot::from_record(record)) {
    boot_ = boot->is_current() ? boot : std::nullopt;
  } else if (boot_ && !boot_->was_stepped()) {
    replay(record, record);
  } else {
    wants_compaction_ = true;  // To store the corrected times.
    replay(record, with_corrected_times(record, boot_, now));
  }
  return true;
} catch (const Error&) {
  return false;
}

void RecordJournal::add(const v1::Record& record) {
  if (!boot_ || boot_->was_stepped()) {
    wants_compaction_ |= boot_.has_value();
    boot_ = Boot::current();
    file_.add(boot_->to_record().SerializeAsString());
  }
  file_.add(record.SerializeAsString());
}

void RecordJournal::flush() {
  try {
    const bool had_queued = file_.has_queued();
    has_unstored_ = !file_.flush();
    if (had_queued && !has_unstored_) set_write_failure("");
  } catch (const Error& error) {
    has_unstored_ = true;
    set_write_failure(error.what());
  }
}

bool RecordJournal::is_compaction_due(Instant now) const {
  // After a reboot nothing would tell of a step, so the times must be corrected before then.
  return now >= next_compaction_ &&
         (wants_compaction_ || (boot_ && boot_->was_stepped()) || file_.has_doubled());
}

void RecordJournal::rewrite(Instant now, const std::function<void(Journal::Draft&)>& fill) {
  next_compaction_ = now + kBetweenCompactions;
  const bool was_wanted = std::exchange(wants_compaction_, false);
  try {
    const Boot boot = Boot::current();
    Journal::Draft draft{file_.path()};
    draft.add(boot.to_record());
    fill(draft);
    file_.replace_with(draft);
    boot_ = boot;
    has_unstored_ = false;
    set_write_failure("");
  } catch (const Error& error) {
    wants_compaction_ |= was_wanted;
    set_write_failure(error.what());
  }
}

// An empty `failure` stands for a write that succeeded.
void RecordJournal::set_write_failure(const std::string& failure) {
  const std::lock_guard lock{failure_mutex_};
  if (!failure.empty()) ++write_failures_;
  if (!failure.empty() && write_failure_.empty()) log_error(failure);
  if (failure.empty() && !write_failure_.empty()) log_info("event=state_stored");
  write_failure_ = failure;
}

std::string RecordJournal::write_failure() const {
  const std::lock_guard lock{failure_mutex_};
  return write_failure_;
}

std::vector<std::string> RecordJournal::warnings() const {
  std::vector<std::string> warnings;
  if (found_damage()) warnings.push_back(file_.damage());
  if (!unknown_records_.empty()) {
    warnings.push_back(fmt::format("{} holds {} records of a later release, which are kept but not in force",
                                   file_.path().string(), unknown_records_.size()));
  }
  if (const std::string failure = write_failure(); !failure.empty()) {
    warnings.push_back(has_unstored_ ? "changes are in force that could not be stored yet: " + failure
                                     : "the last write of the state failed: " + failure);
  }
  return warnings;
}

}  // namespace seawall::state
