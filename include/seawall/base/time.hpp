#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace seawall {

using Duration = std::chrono::nanoseconds;

// Reads as Unix time when the process starts and is monotonic from there on, so that windows are aligned
// to the clock, yet a stepped clock frees no ban and locks no one out.
struct Clock {
  using duration = Duration;
  using rep = Duration::rep;
  using period = Duration::period;
  using time_point = std::chrono::time_point<Clock>;
  static constexpr bool is_steady = true;

  static time_point now();

  // Conversions for times that are stored or shown. The largest time point, "never", is left as it is.
  static std::chrono::system_clock::time_point to_wall(time_point instant);
  static time_point from_wall(std::chrono::system_clock::time_point wall);
};

using Instant = Clock::time_point;

inline constexpr Instant kNever = Instant::max();
inline constexpr Duration kLongestDuration = std::chrono::days{3650};

// Whole seconds since 1970: the timestamp that tables store.
constexpr std::uint32_t second_of(Instant instant) {
  return static_cast<std::uint32_t>(static_cast<std::uint64_t>(instant.time_since_epoch().count()) /
                                    1'000'000'000U);
}

constexpr Instant instant_of(std::uint32_t second) {
  return Instant{std::chrono::seconds{second}};
}

constexpr double in_seconds(std::chrono::duration<double> span) {
  return span.count();
}

// For periodic work: true if `now` has reached `next`, which is then set one period ahead.
constexpr bool is_due(Instant& next, Duration period, Instant now) {
  if (now < next) return false;
  next = now + period;
  return true;
}

// Reads "250ms", "90s", "10 min", "1.5h", "1h30m", "7 days", "4w", or a bare number of seconds.
// Throws Error for anything else, and past kLongestDuration.
Duration parse_duration(std::string_view text);

// The shortest form that parse_duration reads back, to the millisecond.
std::string format_duration(Duration duration);

}  // namespace seawall
