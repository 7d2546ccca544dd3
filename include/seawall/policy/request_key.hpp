#pragma once

#include "seawall/base/client.hpp"
#include "seawall/policy/rule.hpp"
#include "seawall/quota/digest.hpp"
#include "seawall/wire/request_head.hpp"

namespace seawall::policy {

// A request may repeat a header, cookie or parameter, and servers differ in which they take. So it has two
// keys, which are nearly always the same.
struct RequestKeys {
  quota::Digest by_first = 0;
  quota::Digest by_last = 0;
};

// What the rule counts the request under. A part that is missing or empty is replaced by the client.
// It allocates nothing.
RequestKeys keys_of(const Rule& rule, const wire::RequestHead& request, ClientId client, const Seed& seed);

}  // namespace seawall::policy
