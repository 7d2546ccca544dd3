#include "seawall/control/journal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <cstring>
#include <utility>

#include "seawall/base/bytes.hpp"
#include "seawall/base/error.hpp"

namespace seawall::control {
namespace {

// Lets the reader find the next record after a damaged one.
constexpr std::string_view kMarker = "\xF5SWL";
// The first record is this and the version.
constexpr std::string_view kTitle = "seawall journal ";
constexpr std::size_t kDraftBuffer = 1 << 20;

struct FrameHead {
  std::array<char, kMarker.size()> marker;
  Be32 length;
  Be32 checksum;
};

std::uint32_t checksum_of(std::string_view record) {
  return static_cast<std::uint32_t>(crc32_z(0, as_bytes(record).data(), record.size()));
}

std::string framed(std::string_view record) {
  FrameHead head{{}, Be32{static_cast<std::uint32_t>(record.size())}, Be32{checksum_of(record)}};
  kMarker.copy(head.marker.data(), kMarker.size());
  return std::string{reinterpret_cast<const char*>(&head), sizeof head}.append(record);
}

std::optional<std::string_view> record_at(std::string_view bytes) {
  FrameHead head;
  if (bytes.size() < sizeof head || !bytes.starts_with(kMarker)) return std::nullopt;
  std::memcpy(&head, bytes.data(), sizeof head);
  const std::string_view record = bytes.substr(sizeof head, head.length.value());
  if (record.size() != head.length.value() || checksum_of(record) != head.checksum.value())
    return std::nullopt;
  return record;
}

std::string title() {
  return fmt::format("{}{}", kTitle, Journal::kVersion);
}

// Returns how many bytes could not be used.
std::size_t read_records(std::string_view bytes, const std::function<bool(std::string_view)>& use) {
  std::size_t unusable = 0;
  while (!bytes.empty()) {
    const std::optional<std::string_view> record = record_at(bytes);
    const std::size_t size =
        record ? sizeof(FrameHead) + record->size() : std::min(bytes.find(kMarker, 1), bytes.size());
    if (!record || !use(*record)) unusable += size;
    bytes.remove_prefix(size);
  }
  return unusable;
}

}  // namespace

Journal::Draft::Draft(const std::filesystem::path& journal)
    : file_(File{journal.string() + ".new", O_RDWR | O_CREAT | O_TRUNC}) {
  add(title());
}

Journal::Draft::~Draft() {
  std::error_code ignored;
  if (file_) std::filesystem::remove(file_->path(), ignored);
}

void Journal::Draft::add(std::string_view record) {
  pending_ += framed(record);
  if (pending_.size() >= kDraftBuffer) flush();
}

void Journal::Draft::flush() {
  file_->write_at(size_, pending_);
  size_ += pending_.size();
  pending_.clear();
}

void Journal::Draft::sync() {
  flush();
  file_->sync();
}

Journal::Journal(std::filesystem::path path, const std::function<bool(std::string_view)>& replay)
    : path_(std::move(path)) {
  if (!std::filesystem::exists(path_)) replace_file(path_, framed(title()));
  file_.emplace(path_, O_RDWR);
  const std::string bytes = file_->read_all();
  size_ = bytes.size();

  const std::size_t unusable = read_records(bytes, [&](std::string_view record) {
    if (!record.starts_with(kTitle)) return replay(record);
    if (record == title()) return true;
    throw Error(
        fmt::format("{} has format version {:?}, and this release reads version {}: run a later "
                    "release, or move the file away to start without it",
                    path_.string(), record.substr(kTitle.size(), 16), kVersion));
  });
  if (unusable == 0 && !bytes.empty()) return;
  damage_ = fmt::format(
      "{} was damaged: {}. Every intact record is in force, and the file is kept as {}", path_.string(),
      bytes.empty() ? "it was empty" : fmt::format("{} of {} bytes were unreadable", unusable, size_),
      keep_aside(path_).string());
}

void Journal::append(std::string_view record) {
  const std::string frame = framed(record);
  try {
    file_->write_at(size_, frame);
    file_->sync();
  } catch (const Error&) {
    file_->try_truncate(size_);  // Failing that, the next record overwrites it.
    throw;
  }
  size_ += frame.size();
}

void Journal::replace_with(Draft& draft) {
  draft.sync();
  draft.file_->rename(path_);
  file_ = std::exchange(draft.file_, std::nullopt);
  size_ = draft.size_;
  sync_directory_of(path_);
}

}  // namespace seawall::control
