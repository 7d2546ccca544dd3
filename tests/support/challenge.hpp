#pragma once

#include <string>
#include <string_view>

// What a browser does with the challenge.
namespace seawall::test {

// What stands between the first `before` and the next `after`, or nothing.
std::string between(std::string_view text, std::string_view before, std::string_view after);

// "CHALLENGE.NONCE", with exactly so many zero bits in front of its hash.
std::string solve(std::string_view challenge, unsigned difficulty);

// Both give a whole Cookie line: with the answer to a page, and with the pass that a response sets.
std::string answer_cookie(std::string_view page);
std::string pass_cookie(std::string_view response);

}  // namespace seawall::test
