#include "challenge/visitor.hpp"

#include <fmt/compile.h>

#include "base/text.hpp"

namespace seawall::challenge {
namespace {

constexpr std::size_t kLongestShownHost = 260;

std::string as_html(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool special = contains("&<>\"'`", {&letter, 1});
    special ? html += fmt::format("&#{};", int{letter}) : html += letter;
  }
  return html;
}

}  // namespace

std::string contact_html(std::string_view contact) {
  if (contact.empty()) return "the people who run this site";
  const bool web = contact.starts_with("https://") || contact.starts_with("http://");
  const bool mail = contains(contact, "@") && !contains(contact, ":");
  if (contains(contact, " ") || !(web || mail)) return as_html(contact);
  return fmt::format(R"(<a href="{0}{1}">{1}</a>)", web ? "" : "mailto:", as_html(contact));
}

std::string_view shown_host(std::string_view host) {
  return host.size() <= kLongestShownHost && is_word(host, ".-_:[]") ? host : "This site";
}

std::string wait_in_words(std::uint32_t seconds) {
  constexpr std::uint64_t minute = 60;
  constexpr std::uint64_t hour = 60 * minute;
  constexpr std::uint64_t day = 24 * hour;
  const auto in = [&](std::uint64_t length, std::string_view unit) {
    const std::uint64_t count = (seconds + length - 1) / length;
    return fmt::format(FMT_COMPILE("{} {}{}"), count, unit, count == 1 ? "" : "s");
  };
  if (seconds <= 90) return in(1, "second");
  if (seconds <= 90 * minute) return in(minute, "minute");
  return seconds <= 2 * day ? in(hour, "hour") : in(day, "day");
}

}  // namespace seawall::challenge
