#include "api/attack_text.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace seawall::api {
namespace {

std::string with_si_prefix(double count, std::string_view gap) {
  constexpr std::array<std::string_view, 6> prefixes{"", "k", "M", "G", "T", "P"};
  std::size_t power = 0;
  for (; count >= 999.5 && power + 1 < prefixes.size(); ++power) count /= 1000;
  const int decimals = power == 0 || count >= 99.95 ? 0 : count >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f}{}{}", count, decimals, gap, prefixes[power]);
}

}  // namespace

std::string short_count(double count) {
  return with_si_prefix(count, "");
}

std::string short_bits(double bits) {
  return with_si_prefix(bits, " ") + "bit";
}

std::string describe_network(const v1::Network& network) {
  std::string text = network.asn() == 0 ? "" : fmt::format("AS{}", network.asn());
  if (!network.name().empty()) text += " " + network.name();
  return text + (text.empty() || network.country().empty() ? "" : ", ") + network.country();
}

std::string describe_action(const v1::Event& event) {
  std::string text = event.kind();
  const auto add = [&](std::string_view lead, const std::string& part) {
    if (!part.empty()) text.append(lead).append(part);
  };
  for (const std::string& prefix : event.prefixes()) add(" ", prefix);
  if (const auto shown = static_cast<std::uint64_t>(event.prefixes_size()); event.count() > shown)
    add(" and ", fmt::format("{} more", event.count() - shown));
  add(" ", event.mode());
  add(" ", event.path_prefix());
  add(" ", event.filter().name());
  add(": ", event.filter().match());
  add(" by ", event.actor());
  add(": ", event.comment());
  return text;
}

std::string length_of(const v1::Attack& attack) {
  const std::int64_t seconds = std::max<std::int64_t>(attack.until().seconds() - attack.since().seconds(), 0);
  if (seconds < 120) return fmt::format("{} s", seconds);
  return seconds < 7200 ? fmt::format("{} min", seconds / 60)
                        : fmt::format("{} h {} min", seconds / 3600, seconds / 60 % 60);
}

std::string_view state_of(const v1::Attack& attack) {
  return attack.ongoing() ? "ongoing" : attack.interrupted() ? "interrupted" : "ended";
}

std::string summarize(const v1::Attack& attack) {
  const auto peak = [](const v1::Volume& volume) { return static_cast<double>(volume.peak()); };
  const std::string requests = attack.requests().peak() == 0
                                   ? ""
                                   : fmt::format(", {} requests/s", short_count(peak(attack.requests())));
  // Rounded down, so that 100% means all.
  return fmt::format("{} against {}, {} {}: peak {} packets/s, {}/s{}; {:.1f}% {}.",
                     fmt::join(attack.vectors(), " and "), attack.service(),
                     attack.ongoing() ? "ongoing for" : std::string{state_of(attack)} + " after",
                     length_of(attack), short_count(peak(attack.packets())), short_bits(peak(attack.bits())),
                     requests, std::floor(1000 * attack.stopped_share()) / 10,
                     attack.observed() ? "would have been stopped" : "stopped");
}

}  // namespace seawall::api
