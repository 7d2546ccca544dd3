#include "api/attack_text.hpp"
#include "app/ctl/output.hpp"

namespace seawall::ctl {
namespace {

std::string event_line(const v1::Event& event) {
  std::string text = fmt::format("{}  {:<8}", api::format_time(event.time()), event.kind());
  const auto add = [&](std::string_view lead, const std::string& part) {
    if (!part.empty()) text += fmt::format("{}{}", lead, part);
  };
  add(" ", joined(event.prefixes(), " "));
  const std::uint64_t unshown = event.count() - static_cast<std::uint64_t>(event.prefixes_size());
  if (unshown > 0) add(" and ", grouped(unshown) + " more");
  add(" ", event.mode());
  add(" ", event.path_prefix());
  add(" ", event.filter().name());
  if (!event.filter().match().empty())
    add(" ", fmt::format("({} {:?})", event.filter().action(), event.filter().match()));
  if (!event.has_standing()) add(" for ", event.service());
  if (event.kind() == "ban") add(" ", api::describe_reach(event.standing()));
  if (event.has_expires()) add(" until ", api::format_time(event.expires()));
  if (!event.has_standing()) add(" by ", event.actor());
  add(": ", event.has_standing() ? api::describe_excess(event.standing()) : event.comment());
  if (event.observed()) add(" ", "(observed, not enforced)");
  return line("{}", text);
}

std::string render_list(const v1::ListReply& reply) {
  if (reply.entries().empty()) return line("no entries");
  if (reply.next().empty()) return entry_table(reply.entries());
  return entry_table(reply.entries()) + line("{} of {} shown; go on with --after {}",
                                             grouped(reply.entries().size()), grouped(reply.total()),
                                             reply.next());
}

std::string render_explanation(const v1::ExplainReply& reply) {
  const auto agrees = [&](const v1::ServiceVerdict& one) { return one.rung() == reply.services(0).rung(); };
  const bool differs = reply.rung() != "null-routed" && !std::ranges::all_of(reply.services(), agrees);
  std::vector<std::string> strictest;
  for (const v1::ServiceVerdict& one : reply.services()) {
    if (differs && agrees(one)) strictest.push_back(one.service());
  }
  std::string verdict =
      line("{} is {}{}{}", reply.ip(), reply.rung(), differs ? " at " : "", joined(strictest, ", ")) +
      line("{}", reply.summary());
  if (reply.has_network()) verdict += line("network: {}", api::describe_network(reply.network()));
  for (const std::string& status : reply.challenge()) verdict += line("{}", status);
  if (!reply.enforce()) verdict += line("enforce is false, so nothing is really refused");

  Table services{{"SERVICE", "RUNG", "REASON", "MODE", "STATE"}};
  for (const v1::ServiceVerdict& one : reply.services())
    services.add(
        {one.service(), one.rung(), one.reason(), one.mode(), one.enforce() ? "enforcing" : "observing"});
  const std::string more =
      reply.more_services() == 0
          ? ""
          : line("and {} more that are no stricter; --service shows one", grouped(reply.more_services()));

  Table escalations{{"SCOPE", "PREFIX", "RUNG", ">STRIKES", ">BANS", "SERVICE", "UNIT", ">SEEN", "LIMIT"}};
  for (const v1::Standing& one : reply.standings()) {
    const bool has_limit = one.violation().empty();
    escalations.add({one.scope(), one.prefix(), one.rung(), grouped(one.strikes()), grouped(one.bans()),
                     one.service_only() ? one.service() : "all", has_limit ? one.unit() : one.violation(),
                     has_limit ? grouped(one.seen()) : "", has_limit ? one.limit() : ""});
  }
  Table usage{{"SCOPE", "SERVICE", "UNIT", ">THIS WINDOW", "LIMIT"}};
  for (const v1::Usage& one : reply.usage()) {
    usage.add({one.scope(), one.service(), one.unit(), grouped(one.count()), one.limit()});
  }
  std::string history = reply.history().empty() ? "" : "HISTORY\n";
  for (const v1::Event& event : reply.history()) history += event_line(event);
  return sections({verdict, services.text() + more, entry_table(reply.entries()), escalations.text(),
                   usage.text(), filter_table(reply.filters()), history});
}

Exit events(const Invocation& invocation) {
  const auto request = invocation.request<v1::EventsRequest>();
  const bool is_filtered = invocation.has("--service") || invocation.has("--since") ||
                           invocation.has("--until") || invocation.client.has_service_token();
  std::uint64_t previous = 0;
  const auto print = [&](const v1::Event& event) {
    if (!is_filtered && previous != 0 && event.sequence() > previous + 1) {
      print_warning(grouped(event.sequence() - previous - 1) + " events here are no longer kept");
    }
    previous = event.sequence();
    show(invocation, event, event_line(event));
  };
  if (request.follow()) {
    catch_interrupts();
    invocation.client.stream<v1::Event>(&Admin::Events, request, std::nullopt, print);
  } else {
    const auto reply = invocation.client.call(&Admin::ListEvents, request);
    std::ranges::for_each(reply.events(), print);
    print_warnings(reply.warnings());
  }
  return Exit::ok;
}

}  // namespace

std::vector<Command> explain_commands() {
  const std::vector<std::string> sources{"operator", "automatic", "config"};
  return {
      {"list",
       "Show list entries and automatic bans",
       {"list", "list block --source automatic"},
       {{"list", "LIST", "Only this list", Count::optional, {"block", "allow", "trusted"}},
        {"--source", "SOURCE", "Only entries from there", Count::optional, sources},
        {"--service", "NAME", "Only entries that apply to this service"},
        {"--limit", "N", "So many prefixes: 1,000 by default, 100,000 at most"},
        {"--after", "PREFIX", "Go on after this prefix"}},
       calling(&Admin::List, render_list)},
      {"explain",
       "Say whether an address is refused, why, by whom and until when",
       {"explain 198.51.100.5"},
       {{.name = "address",
         .value = "ADDRESS",
         .help = "A client's address, or the reference on a challenge's page",
         .count = Count::required,
         .field = "ip"},
        {"--service", "NAME", "As this service sees it"}},
       calling(&Admin::Explain, render_explanation)},
      {"events",
       "Show changes, and who was throttled, reset or banned",
       {"events --follow", "--json events --last 1000", "events --service shop --since 2h"},
       {{.name = "--follow", .help = "Go on until interrupted", .letter = "-f"},
        {"--last", "N", "Begin with so many past events: 50 by default, or 1,000 of a time range"},
        kServiceOption,
        kSinceOption,
        kUntilOption},
       events},
  };
}

}  // namespace seawall::ctl
