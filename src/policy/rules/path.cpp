#include "seawall/policy/path.hpp"

#include <fmt/core.h>

#include <charconv>
#include <optional>

#include "../text.hpp"
#include "seawall/base/error.hpp"

namespace seawall::policy {
namespace {

constexpr std::size_t kLongestPrefix = 1024;

// The size of the path, unless it may need rewriting.
std::optional<std::size_t> plain_size(std::string_view target) {
  enum Class : std::uint8_t { slash = 1, dot = 2, odd = 4, end = 8 };
  static constexpr auto classes = [] {
    std::array<std::uint8_t, 256> table{};
    table['/'] = slash;
    table['.'] = dot;
    table['%'] = table['\\'] = odd;
    table['?'] = table['#'] = end;
    return table;
  }();
  if (!target.starts_with('/')) return std::nullopt;
  for (std::size_t at = 1; at < target.size(); ++at) {
    const std::uint8_t found = classes[static_cast<std::uint8_t>(target[at])];
    if (found == 0) [[likely]]
      continue;
    if (found == end) return at;
    if (found == odd || target[at - 1] == '/') return std::nullopt;
  }
  return target.size();
}

// Takes one letter off the text. A percent sign that begins no escape stands for itself.
char take_decoded(std::string_view& text) {
  std::uint8_t byte = 0;
  const bool escape = text.size() >= 3 && text[0] == '%' &&
                      std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr == &text[1] + 2;
  const char letter = escape ? static_cast<char>(byte) : text[0];
  text.remove_prefix(escape ? 3 : 1);
  return letter;
}

}  // namespace

NormalPath::NormalPath(std::string_view target) {
  if (const std::optional<std::size_t> size = plain_size(target)) [[likely]] {
    text_ = target.substr(0, *size);
  } else {
    rewrite(target.substr(0, std::min(target.find_first_of("?#"), kLongest)));
  }
}

// RFC 3986 5.2.4, after decoding, as nginx does it.
void NormalPath::rewrite(std::string_view path) {
  rewritten_[0] = '/';
  std::size_t size = 1;
  std::size_t segment = 1;  // Where the last one begins.
  const auto drop_dots = [&] {
    const std::string_view name{rewritten_.data() + segment, size - segment};
    ambiguous_ = ambiguous_ || name.starts_with("..") || contains(name, "\\");
    if (name == ".." && segment > 1)
      segment = std::string_view{rewritten_.data(), segment - 1}.rfind('/') + 1;
    if (name == "." || name == "..") size = segment;
  };
  while (!path.empty()) {
    const char letter = take_decoded(path);
    if (letter == '/') drop_dots();
    if (letter == '/' && size == segment) continue;
    rewritten_[size++] = letter;
    if (letter == '/') segment = size;
  }
  drop_dots();
  text_ = {rewritten_.data(), size};
}

std::string read_path_prefix(std::string_view text) {
  const auto refuse = [&](std::string_view cause) { return Error{fmt::format("{} {}", quote(text), cause)}; };
  if (!text.starts_with('/')) throw refuse(R"(must begin with "/")");
  if (text.size() > kLongestPrefix) throw refuse(fmt::format("is longer than {} bytes", kLongestPrefix));
  const std::string_view stem = text.substr(0, text.size() - (text.ends_with('*') ? 1 : 0));
  if (contains(stem, "*")) throw refuse(R"(can have "*" only at its end)");
  if (stem.find_first_of("?#") != std::string_view::npos) throw refuse("must be a path, without a query");

  // The last segment may go on, so "/." is the beginning of "/.git" and no dot segment.
  const std::string continued = std::string{stem} + '-';
  std::string prefix{NormalPath{continued}.text()};
  prefix.pop_back();
  if (std::ranges::any_of(prefix, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; })) {
    throw refuse("holds a control character");
  }
  return prefix;
}

}  // namespace seawall::policy
