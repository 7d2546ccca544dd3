#pragma once

#include "engine/sampling/samples.hpp"
#include "http/request_head.hpp"

namespace seawall::engine {

// Fills in all but the service and the weight. `head` is empty if the request was not read.
void fill_sample(RequestSample& sample, ClientId client, Reason reason, const http::RequestHead& head,
                 std::string_view ja4 = {});

}  // namespace seawall::engine
