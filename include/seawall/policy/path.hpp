#pragma once

#include <array>
#include <string>
#include <string_view>

namespace seawall::policy {

// A request's path as a web server sees it: without query, percent-decoded, with slashes merged and dot
// segments resolved. It may refer to the target, which must outlive it.
class NormalPath {
 public:
  static constexpr std::size_t kLongest = 16 * 1024;

  explicit NormalPath(std::string_view target);
  NormalPath(const NormalPath&) = delete;
  NormalPath& operator=(const NormalPath&) = delete;

  std::string_view text() const { return text_; }
  // It was written with ".." or a backslash, which servers do not all read alike.
  bool ambiguous() const { return ambiguous_; }

 private:
  void rewrite(std::string_view path);

  std::string_view text_;
  bool ambiguous_ = false;
  std::array<char, kLongest + 1> rewritten_;
};

// Reads "/api/" or "/api/*" into the form that paths are compared with. Throws Error with the cause.
std::string read_path_prefix(std::string_view text);

}  // namespace seawall::policy
