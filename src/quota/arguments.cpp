#include "seawall/quota/arguments.hpp"

#include <fmt/core.h>

namespace seawall::quota {

using namespace std::chrono_literals;

InvalidArgument::InvalidArgument(std::string_view argument, std::string_view problem)
    : Error(fmt::format("{}: {}", argument, problem)), argument_size_(argument.size()) {}

Window::Window(std::chrono::seconds length) : length_(length) {
  if (length != 1s && length != 10s && length != 60s) {
    throw InvalidArgument("window", fmt::format("must be 1, 10 or 60 seconds, not {}", length.count()));
  }
}

CountDuration::CountDuration(std::chrono::seconds length) : length_(length) {
  if (length < 10s || length > 60s || length % 10s != 0s) {
    throw InvalidArgument("duration",
                          fmt::format("must be 10, 20, 30, 40, 50 or 60 seconds, not {}", length.count()));
  }
}

Limit::Limit(std::int64_t per_second) : per_second_(static_cast<std::uint32_t>(per_second)) {
  if (per_second < 1 || per_second > kMost) {
    throw InvalidArgument("limit", fmt::format("must be 1 to {} a second, not {}", kMost, per_second));
  }
}

Ttl::Ttl(std::chrono::seconds length) : length_(length - length % 1min) {
  if (length < 1min || length > 1h) {
    throw InvalidArgument("ttl", fmt::format("must be 1 minute to 1 hour, not {} seconds", length.count()));
  }
}

void check_name(std::string_view argument, std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    throw InvalidArgument(argument,
                          fmt::format("the name must be 1 to {} bytes, not {}", kMaxNameBytes, name.size()));
  }
}

void check_entry(std::string_view entry) {
  if (entry.size() > kMaxEntryBytes) {
    throw InvalidArgument("entry",
                          fmt::format("must be at most {} bytes, not {}", kMaxEntryBytes, entry.size()));
  }
}

void check_delta(std::int64_t delta) {
  if (delta < 0 || delta > kMaxDelta) {
    throw InvalidArgument("delta", fmt::format("must be 0 to {}, not {}", kMaxDelta, delta));
  }
}

}  // namespace seawall::quota
