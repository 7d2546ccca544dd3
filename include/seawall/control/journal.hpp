#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "seawall/control/files.hpp"

namespace seawall::control {

// An append-only file of checksummed records. One thread at a time may use it.
class Journal {
 public:
  static constexpr unsigned kVersion = 1;

  // A journal in the making, beside the one that it will replace.
  class Draft {
   public:
    explicit Draft(const std::filesystem::path& journal);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    void add(std::string_view record);
    void sync();

   private:
    friend class Journal;

    void flush();

    std::optional<File> file_;
    std::string pending_;
    std::uint64_t size_ = 0;
  };

  // Opens or makes the file, and hands every intact record to `replay`, which returns false for one that it
  // cannot read. Throws Error for a later version of the format.
  Journal(std::filesystem::path path, const std::function<bool(std::string_view)>& replay);

  // The record is on disk when this returns. If it throws Error, the journal is as it was.
  void append(std::string_view record);
  void replace_with(Draft& draft);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  // For the operator: what could not be read, and where the file was kept. Empty if all was well.
  const std::string& damage() const { return damage_; }

 private:
  std::filesystem::path path_;
  std::optional<File> file_;
  std::uint64_t size_ = 0;
  std::string damage_;
};

}  // namespace seawall::control
