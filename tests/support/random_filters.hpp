#pragma once

#include <string>

#include "support/dice.hpp"
#include "support/frames.hpp"

// Expressions and frames that are made of the same few values, so that they often match.
namespace seawall::test {

// With `plain`, mostly of tests that FlowSpec has too.
std::string random_expression(Dice& dice, bool plain = false);
// Without tags, to one of the origins. It may be a fragment or have IP options, and is padded as on a wire.
Frame random_ip_frame(Dice& dice);

}  // namespace seawall::test
