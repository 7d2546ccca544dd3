#pragma once

#include <random>
#include <string>

namespace seawall::test {

// One valid HTTP/1.1 request of any framing. Its body looks like requests, to catch a framer that reads it.
std::string any_request(std::mt19937_64& random);

}  // namespace seawall::test
