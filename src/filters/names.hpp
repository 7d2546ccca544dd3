#pragma once

#include <string>
#include <string_view>

namespace seawall::filters {

// libpcap takes every word that it does not know for a host's name, and asks the resolver for it.
struct WithoutNames {
  std::string expression;  // With 0 in the place of each such word.
  std::string first_name;  // Empty if there was none.
};

// Throws Error for a keyword or a character that a filter cannot have.
WithoutNames remove_names(std::string_view expression);

}  // namespace seawall::filters
