#include "seawall/base/time.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "seawall/base/error.hpp"

namespace seawall {
namespace {

using std::chrono::steady_clock;
using std::chrono::system_clock;

struct TimeUnit {
  std::string_view suffix;
  Duration length;
};

constexpr std::array kTimeUnits{
    TimeUnit{"w", std::chrono::weeks{1}},   TimeUnit{"d", std::chrono::days{1}},
    TimeUnit{"h", std::chrono::hours{1}},   TimeUnit{"m", std::chrono::minutes{1}},
    TimeUnit{"s", std::chrono::seconds{1}}, TimeUnit{"ms", std::chrono::milliseconds{1}}};

// How far the wall clock has been stepped since start. Reading two clocks jitters, so a step too small
// to matter counts as none and conversions stay repeatable.
Duration wall_step() {
  const Duration step = system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  return std::chrono::abs(step) < std::chrono::milliseconds{500} ? Duration::zero() : step;
}

}  // namespace

Instant Clock::now() {
  static const Duration offset =
      system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch();
  return Instant{steady_clock::now().time_since_epoch() + offset};
}

system_clock::time_point Clock::to_wall(Instant instant) {
  if (instant == kNever) return system_clock::time_point::max();
  return system_clock::time_point{instant.time_since_epoch() + wall_step()};
}

Instant Clock::from_wall(system_clock::time_point wall) {
  if (wall == system_clock::time_point::max()) return kNever;
  return Instant{wall.time_since_epoch() - wall_step()};
}

Duration parse_duration(std::string_view text) {
  const auto refuse = [&](std::string_view cause) {
    return Error(fmt::format("{:?} {}", text.substr(0, 64), cause));
  };
  constexpr std::string_view not_a_duration = "is not a duration, such as 90s, 10m, 1h30m, 7d or 4w";
  if (text.starts_with('-')) throw refuse("is negative, and a duration cannot be");

  Duration total{};
  std::string_view rest = text;
  do {
    std::int64_t number = 0;
    const auto [stop, failure] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    if (failure == std::errc::invalid_argument || number < 0) throw refuse(not_a_duration);
    const bool bare = rest.size() == text.size() && stop == rest.data() + rest.size();
    rest.remove_prefix(static_cast<std::size_t>(stop - rest.data()));

    const std::string_view suffix = rest.substr(0, rest.find_first_of("0123456789"));
    const auto* unit = std::ranges::find(kTimeUnits, bare ? "s" : suffix, &TimeUnit::suffix);
    if (unit == kTimeUnits.end()) throw refuse(not_a_duration);
    if (failure != std::errc{} || number > (kLongestDuration - total) / unit->length) {
      throw refuse("is longer than the longest duration, 3650d");
    }
    total += number * unit->length;
    rest.remove_prefix(suffix.size());
  } while (!rest.empty());
  return total;
}

std::string format_duration(Duration duration) {
  std::string text;
  for (const TimeUnit& unit : kTimeUnits) {
    if (unit.suffix == "w" || duration < unit.length) continue;
    text += fmt::format("{}{}", duration / unit.length, unit.suffix);
    duration %= unit.length;
  }
  return text.empty() ? "0s" : text;
}

}  // namespace seawall
