#pragma once

#include <string>

#include "seawall/v1/admin.pb.h"

// The words for attacks that seawallctl, the exported page and the webhook share.
namespace seawall::api {

// "950", "12.3k" or "1.20M".
std::string short_count(double count);
// "1.20 Gbit".
std::string short_bits(double bits);
// "AS64500 Example Net, NL". Empty if nothing is known.
std::string describe_network(const v1::Network& network);
// "block 192.0.2.0/24 by ann: ticket 812".
std::string describe_action(const v1::Event& event);
// In whole seconds.
std::string length_of(const v1::Attack& attack);
// "ongoing", "interrupted" or "ended".
std::string_view state_of(const v1::Attack& attack);
// For Attack.summary.
std::string summarize(const v1::Attack& attack);

}  // namespace seawall::api
