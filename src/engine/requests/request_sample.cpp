#include "engine/requests/request_sample.hpp"

#include "http/path.hpp"
#include "rules/header_order.hpp"

namespace seawall::engine {
namespace {

// Out of line, so that its buffer is not in the usual request's stack frame.
[[gnu::noinline]] void assign_normalised_path(RequestSample& sample, std::string_view target) {
  http::PathReadings readings{target};
  sample.path.assign(readings.next().value_or(""));
}

void assign_header_order(RequestSample& sample, const http::RequestHead& head) {
  sample.header_order.assign("");
  head.for_each_field([&](std::string_view name, std::string_view /*value*/) {
    if (!rules::counts_in_header_order(name)) return true;
    if (!sample.header_order.view().empty()) sample.header_order.append(",");
    for (std::size_t at = 0; at < name.size() && !sample.header_order.is_cut(); ++at) {
      const char letter = to_lower(name[at]);
      sample.header_order.append({&letter, 1});
    }
    return !sample.header_order.is_cut();
  });
}

}  // namespace

void fill_sample(RequestSample& sample, ClientId client, Reason reason, const http::RequestHead& head,
                 std::string_view ja4) {
  sample.client = client;
  sample.reason = reason;
  sample.is_http2 = false;
  sample.ja4.assign(ja4);
  sample.method.assign(head.method());
  const std::optional<std::string_view> plain =
      head.method().empty() ? "" : http::plain_path_of(head.target());
  plain ? sample.path.assign(*plain) : assign_normalised_path(sample, head.target());
  sample.user_agent.assign(head.header("user-agent").value_or(""));
  assign_header_order(sample, head);
}

}  // namespace seawall::engine
