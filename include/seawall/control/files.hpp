#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

// Files that must survive a crash. Everything here throws Error with the path and the system's cause.
namespace seawall::control {

class File {
 public:
  // A file that `flags` create gets mode 0600.
  File(std::filesystem::path path, int flags);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  std::string read_all() const;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  void sync() const;
  bool try_truncate(std::uint64_t size) const noexcept;
  // False if another holds the lock. It ends with this object or with the process.
  bool try_lock() const;
  void rename(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

 private:
  [[noreturn]] void fail(std::string_view action) const;

  std::filesystem::path path_;
  int descriptor_;
};

std::string read_file(const std::filesystem::path& path);
// After a crash the file is there whole, or as it was.
void replace_file(const std::filesystem::path& path, std::string_view content);
// Makes the file's name durable.
void sync_directory_of(const std::filesystem::path& path);
// Gives a damaged file a second name, which takes no room, and returns that name.
std::filesystem::path keep_aside(const std::filesystem::path& path);
// Makes the directory if it is missing. Its parents get mode 0755.
void make_directory(const std::filesystem::path& path, std::filesystem::perms mode);

}  // namespace seawall::control
