#pragma once

#include <string>
#include <string_view>

#include "config/rule.hpp"

namespace seawall::rules {

// A [[rule]] table that the config's reader turns into the same rule. Defaults are left out. It is printable
// ASCII, whatever bytes a client has put into the conditions, but for a `response`, which is the operator's.
std::string to_toml(const config::Rule& rule);

// For a message, such as ", which goes by JA4 and user-agent". Empty if the rule has no such conditions.
std::string describe_client_conditions(const config::Rule& rule);

// A pattern for a value that begins with the text, or with `is_whole` for one that is the text.
std::string pattern_for(std::string_view text, bool is_whole);

}  // namespace seawall::rules
