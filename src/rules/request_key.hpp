#pragma once

#include "base/client.hpp"
#include "config/rule.hpp"
#include "http/request_head.hpp"
#include "quota/digest.hpp"

namespace seawall::rules {

// A request may repeat a header, cookie or parameter, and servers differ in which they take. So it has two
// keys, which are nearly always the same.
struct RequestKeys {
  quota::Digest by_first = 0;
  quota::Digest by_last = 0;
};

// The keys that the rule counts the request under. The client replaces a part that is missing or empty.
RequestKeys keys_of(const config::Rule& rule, const http::RequestHead& request, ClientId client,
                    const Seed& seed, std::string_view ja4 = {});

}  // namespace seawall::rules
