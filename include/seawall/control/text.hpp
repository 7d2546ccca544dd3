#pragma once

#include <string>
#include <string_view>

#include "seawall/base/time.hpp"
#include "seawall/control/messages.hpp"

namespace seawall::control {

// Escapes control characters and broken UTF-8, so that the text is safe on a terminal and in a log line.
std::string printable(std::string_view text);

google::protobuf::Timestamp to_timestamp(Instant instant);
Instant to_instant(const google::protobuf::Timestamp& time);
// "2031-05-04T12:00:00Z".
std::string format_time(const google::protobuf::Timestamp& time);

// "sent 5300 requests to www against a client limit of 1000/s".
std::string describe_excess(const v1::Standing& standing);

}  // namespace seawall::control
