#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "seawall/base/error.hpp"

namespace seawall::test {

// A new directory that goes away with the object.
class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = testing::TempDir() + "seawall-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw Error("no scratch directory could be made");
    path_ = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(std::string_view name, std::string_view content) const {
    std::ofstream{path_ / name, std::ios::binary} << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

// The message of the Error that `action` throws.
template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// ASCII text as Windows saves "Unicode".
inline std::string as_utf16(std::string_view text, bool big_endian = false) {
  std::string wide = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char letter : text) wide += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return wide;
}

}  // namespace seawall::test
