#include "app/ctl/output.hpp"

namespace seawall::ctl {
namespace {

std::string action_of(const v1::Filter& filter) {
  return filter.action() + (filter.limit().empty() ? "" : " " + filter.limit()) +
         (filter.observe() ? " (observe)" : "");
}

std::string services_of(const v1::Filter& filter) {
  return fmt::format("{}", fmt::join(filter.services(), ","));
}

std::string render_filters(const v1::ListFiltersReply& reply) {
  std::string notes;
  for (const v1::Filter& one : reply.filters()) {
    if (!one.fault().empty()) notes += line("{} is not in force: {}", one.name(), one.fault());
    if (!one.flowspec().empty()) notes += line("{} as FlowSpec: {}", one.name(), one.flowspec());
  }
  return reply.filters().empty() ? "no filters\n" : sections({filter_table(reply.filters()), notes});
}

Exit add_filter(const Invocation& invocation) {
  v1::AddFilterRequest request;
  request.set_name(invocation.text("name"));
  request.set_match(fmt::format("{}", fmt::join(invocation.all("expression"), " ")));
  request.set_action(invocation.text("--action", invocation.has("--limit") ? "limit" : "drop"));
  request.set_limit(invocation.text("--limit"));
  for (const std::string& service : invocation.all("--service")) request.add_services(service);
  request.set_observe(invocation.has("--observe"));
  if (invocation.has("--ttl")) request.set_ttl(invocation.seconds("--ttl"));
  request.set_comment(invocation.text("--comment"));

  const auto reply = invocation.client.call(&Admin::AddFilter, request);
  const v1::Filter& one = reply.filter();
  std::string text =
      line("{} {}: {} \"{}\" on {} {}", reply.replaced() ? "replaced" : "added", one.name(), action_of(one),
           one.match(), one.services().empty() ? "every service" : services_of(one), expiry_of(one));
  if (!one.flowspec().empty()) text += line("as FlowSpec: {}", one.flowspec());
  return show(invocation, reply, text);
}

Exit filter(const Invocation& invocation) {
  const std::string verb = invocation.text("verb", "list");
  const bool has_name = invocation.has("name");
  const bool has_expression = !invocation.all("expression").empty();
  if (verb == "add" && has_name && has_expression) return add_filter(invocation);
  for (const char* option : {"--action", "--limit", "--ttl", "--observe"}) {
    if (invocation.has(option) && verb != "add")
      throw Failure(Exit::usage, "{} goes with `filter add`", option);
  }
  if (verb == "remove" && has_name && !has_expression) {
    if (invocation.has("--service"))
      throw Failure(Exit::usage, "a filter is removed from all of its services");
    const auto reply =
        invocation.client.call(&Admin::RemoveFilter, invocation.request<v1::RemoveFilterRequest>());
    return show(invocation, reply,
                line("{} {}", reply.removed() ? "removed" : "there is no filter", invocation.text("name")));
  }
  if (verb != "list" || has_name || invocation.all("--service").size() > 1)
    throw Failure(Exit::usage,
                  R"(write "add NAME EXPRESSION", "remove NAME" or "list", with one --service at most)");
  v1::ListFiltersRequest request;
  request.set_service(invocation.text("--service"));
  const auto reply = invocation.client.call(&Admin::ListFilters, request);
  return show(invocation, reply, render_filters(reply));
}

}  // namespace

std::string filter_table(const RepeatedPtrField<v1::Filter>& filters) {
  Table table{{"FILTER", "ACTION", "SERVICES", ">PACKETS", ">DROPPED", "EXPIRES", "BY", "MATCH"}};
  for (const v1::Filter& one : filters) {
    const bool is_hidden = one.match().empty();
    table.add({one.name(), action_of(one),
               is_hidden                ? "-"
               : one.services().empty() ? "all"
                                        : services_of(one),
               is_hidden ? "-" : grouped(one.packets()), is_hidden ? "-" : grouped(one.dropped()),
               one.has_expires() ? api::format_time(one.expires()) : "never",
               one.actor().empty() ? one.source() : one.actor(), is_hidden ? "-" : one.match()});
  }
  return table.text();
}

std::vector<Command> filter_commands() {
  return {{"filter",
           "Drop, pass or limit the packets that match a pcap-filter expression",
           {"filter add no-ntp 'udp src port 123 and greater 400' --ttl 1h",
            "filter add pings 'icmp[icmptype] == icmp-echo' --action limit --limit 1000/s",
            "filter remove no-ntp", "filter list"},
           {{"verb", "VERB", "By default list", Count::optional, {"add", "remove", "list"}},
            {"name", "NAME", "The filter's name; adding it again replaces the filter"},
            {"expression", "EXPRESSION", "As for tcpdump", Count::any},
            {"--action",
             "ACTION",
             "By default drop, or with --limit, limit",
             Count::optional,
             {"drop", "pass", "limit"}},
            {"--limit", "RATE", "So many packets pass on this node, such as 1000/s"},
            {"--observe", "", "Only count"},
            {"--service", "NAME", "For this service alone; `add` takes several", Count::any},
            kTtlOption,
            kCommentOption},
           filter}};
}

}  // namespace seawall::ctl
