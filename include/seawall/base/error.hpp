#pragma once

#include <stdexcept>

namespace seawall {

// A failure off the packet path. The message is for the operator: what failed, where, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace seawall
