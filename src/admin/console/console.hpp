#pragma once

#include <string>

namespace seawall::admin {

struct Console {
  std::string html;
  std::string security_policy;  // It lets only the page's own script run, and that reach only this listener.
};

const Console& console();

}  // namespace seawall::admin
