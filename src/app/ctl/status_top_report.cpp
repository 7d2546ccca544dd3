#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "api/attack_text.hpp"
#include "app/ctl/divert_and_drain.hpp"
#include "app/ctl/output.hpp"

namespace seawall::ctl {
namespace {

constexpr std::size_t kRowsOfServices = 20;
constexpr std::uint64_t kWindowsToRelyOn = 1000;

std::string condition_of(const v1::ServiceTraffic& service, bool bypass) {
  if (bypass) return "not watched";
  if (!service.under_attack()) return "calm";
  return service.defences().empty() ? "UNDER ATTACK"
                                    : fmt::format("UNDER ATTACK ({})", fmt::join(service.defences(), ", "));
}

std::string enforcement_of(const auto& reply) {
  if (reply.bypass()) return "BYPASSED (everything passes uncounted)";
  if (!reply.enforce()) return "observing (everything passes)";
  const auto observing =
      std::ranges::count_if(reply.services(), [](const auto& one) { return !one.enforce(); });
  return observing == 0 ? "enforcing"
                        : fmt::format("enforcing, but observing {} of {} services", grouped(observing),
                                      grouped(reply.services_size()));
}

std::string range_of(const auto& reply) {
  return fmt::format("from {} to {}", api::format_time(reply.since()), api::format_time(reply.until()));
}

// The heading of a column of rates, which for a time range are means.
const char* rate_heading(bool is_range) {
  return is_range ? ">MEAN" : ">NOW";
}

std::string health_of(const v1::StatusReply& reply) {
  std::vector<std::string> faults;
  if (!reply.healthy()) faults.emplace_back("AN LCORE IS STUCK");
  for (const v1::Port& port : reply.ports()) {
    if (!port.link_up()) faults.push_back(fmt::format("LINK DOWN ({})", port.side()));
  }
  return faults.empty() ? "healthy" : joined(faults, ", ");
}

// A reload can turn `enforce` on or off, so the counts since the start may hold both kinds of refusal.
std::string packet_totals(const auto& reply) {
  const std::uint64_t dropped = reply.dropped() - reply.observed();
  std::string text = grouped(reply.passed() + reply.observed()) + " passed";
  if (!reply.enforce() || reply.observed() > 0)
    text += fmt::format(" ({} would have been refused)", grouped(reply.observed()));
  if (reply.enforce() || dropped > 0) text += fmt::format(", {} dropped", grouped(dropped));
  return text;
}

std::string outcome_of(const v1::ReasonCount& count, bool enforce) {
  if (enforce || count.outcome() == "passed") return count.outcome();
  return count.outcome() == "dropped" ? "would drop" : "would answer";
}

std::string percent(double share) {
  return fmt::format("{:.0f}%", share * 100);
}

std::string port_table(const RepeatedPtrField<v1::Port>& ports) {
  Table table{{"PORT", "DEVICE", "DRIVER", "LINK", ">RECEIVED", ">SENT", ">MISSED", ">ERRORS"}};
  for (const v1::Port& port : ports) {
    table.add({port.side(), port.device(), port.driver(), port.link_up() ? "up" : "DOWN",
               grouped(port.received()), grouped(port.sent()), grouped(port.missed()),
               grouped(port.errors())});
  }
  return table.text();
}

Table reason_table(const RepeatedPtrField<v1::ReasonCount>& counts, bool enforce, bool is_range,
                   const char* subject = "REASON", const char* unit = ">PACKETS") {
  std::vector<v1::ReasonCount> reasons{counts.begin(), counts.end()};
  std::ranges::sort(reasons, std::greater{},
                    [](const v1::ReasonCount& one) { return std::pair{one.rate(), one.total()}; });
  Table table{{subject, "OUTCOME", rate_heading(is_range), unit}};
  for (const v1::ReasonCount& one : reasons) {
    table.add({one.reason(), outcome_of(one, enforce), per_second(one.rate()), grouped(one.total())});
  }
  return table;
}

Table check_table(const auto& reply, bool is_range) {
  return reason_table(reply.checks(), reply.enforce(), is_range, "ASKED BY A PROXY", ">REQUESTS");
}

Table inspected_table(const auto& reply, bool is_range) {
  return reason_table(reply.inspected(), reply.enforce(), is_range, "OVER HTTPS", ">REQUESTS");
}

Table offender_table(const RepeatedPtrField<v1::Offender>& offenders, bool enforce, bool is_range) {
  Table table{with_network_heading(
      {"OFFENDER", "SERVICE", "REASON", rate_heading(is_range), enforce ? ">REFUSED" : ">WOULD REFUSE"},
      offenders)};
  for (const v1::Offender& one : offenders) {
    const std::string reason =
        one.rule().empty() ? one.reason() : fmt::format("{} ({})", one.reason(), one.rule());
    table.add({one.ip(), one.service() + (enforce && one.observed() ? " (observing)" : ""), reason,
               per_second(one.rate()), grouped(one.total()), api::describe_network(one.network())});
  }
  return table;
}

std::string failure_line(const v1::StatusReply& reply) {
  std::string rule = reply.on_failure() == "bypass" ? "bypasses the wire" : "shuts the wire";
  if (reply.has_routing())
    rule = reply.on_failure() == "bypass" ? "withdraws the routes" : "keeps the routes";
  if (reply.on_failure() == "partial")
    rule = fmt::format("shuts {} and bypasses everything else",
                       reply.shut_on_failure_size() > 10 ? counted(reply.shut_on_failure_size(), "service")
                                                         : joined(reply.shut_on_failure(), ", "));
  const std::string last = reply.restarts() == 0 ? "" : ", the last because " + reply.last_failure();
  return line("failure  {}; {}{}", rule, counted(reply.restarts(), "restart"), last);
}

std::string inspector_line(const v1::Inspector& inspector) {
  if (inspector.certificates().empty()) return "";
  if (inspector.running() && inspector.pid() == 0) return line("https    inspected");
  const std::string state = inspector.running() ? fmt::format("inspector pid {}, {}", inspector.pid(),
                                                              counted(inspector.connections(), "connection"))
                                                : "INSPECTOR DOWN";
  const std::string last = inspector.restarts() == 0 ? "" : ", the last because " + inspector.last_failure();
  return line("https    {}; {}{}", state, counted(inspector.restarts(), "restart"), last);
}

// Those that have failed come first, and then those that expire first.
Table certificate_table(const v1::Inspector& inspector) {
  std::vector<v1::Certificate> certificates{inspector.certificates().begin(), inspector.certificates().end()};
  std::ranges::stable_sort(certificates, {}, [](const v1::Certificate& one) {
    return std::tuple{one.loaded(), one.failure().empty(), !one.has_expires(), one.expires().seconds()};
  });
  Table table{{"CERTIFICATE", "SERVICE", "EXPIRES", "STATE"}};
  for (const v1::Certificate& one : certificates) {
    const char* state = !one.loaded() ? "NOT LOADED" : one.failure().empty() ? "current" : "RENEWAL FAILED";
    table.add({one.file(), one.service(), one.has_expires() ? api::format_time(one.expires()) : "", state});
  }
  return table;
}

std::string first_few(const RepeatedPtrField<std::string>& items) {
  constexpr int most = 3;
  if (items.size() <= most) return joined(items, " ");
  return fmt::format("{} and {} more", fmt::join(items.begin(), items.begin() + most, " "),
                     items.size() - most);
}

// Those that differ from the usual come first.
Table settings_table(const v1::StatusReply& reply) {
  std::vector<v1::Service> services{reply.services().begin(), reply.services().end()};
  std::ranges::stable_sort(services, std::greater{}, [&](const v1::Service& one) {
    return std::tuple{!one.fault().empty(), one.mode() != reply.mode(), one.enforce() != reply.enforce(),
                      one.bans()};
  });
  Table table{{"SERVICE", "STATE", "MODE", "SET BY", ">BANS", "ADDRESSES", "HOSTS"}};
  for (const v1::Service& one : services) {
    const char* state = reply.bypass() ? "bypassed" : one.enforce() ? "enforcing" : "observing";
    table.add({one.name(), fmt::format("{}{}", state, one.fault().empty() ? "" : ", FAULT"), one.mode(),
               one.mode_set_by(), grouped(one.bans()), first_few(one.addresses()), first_few(one.hosts())});
  }
  return table;
}

Table fault_table(const v1::StatusReply& reply) {
  Table table{{"KEEPS ITS LAST GOOD STATE", "BECAUSE"}};
  for (const v1::Service& one : reply.services()) {
    if (!one.fault().empty()) table.add({one.name(), one.fault()});
  }
  return table;
}

// A service's token is told nothing of the process.
std::string status_summary(const v1::StatusReply& reply) {
  const bool has_node = reply.pid() != 0;
  const auto if_node = [&](const std::string& text) { return has_node ? text : ""; };
  return line("seawalld {}{}, started {}", reply.version(), if_node(fmt::format(", pid {}", reply.pid())),
              api::format_time(reply.started())) +
         line("state    {}, {}{}", health_of(reply), enforcement_of(reply),
              if_node(", " + counted(reply.workers(), "worker"))) +
         if_node(line("mode     {}, set by {}", reply.mode(), reply.mode_set_by()) + failure_line(reply)) +
         inspector_line(reply.inspector()) + line("packets  {}", packet_totals(reply)) +
         line("lists    {} blocked, {} allowed, {} banned automatically", grouped(reply.blocklist()),
              grouped(reply.allowlist()), grouped(reply.bans()));
}

// Those in a defence come first.
Table budget_table(const v1::StatusReply& reply) {
  Table table{{"SERVICE", "BUDGET", ">NOW", ">BASELINE", ">THRESHOLD", ">CEILING", "DEFENCE"}};
  for (const bool defending : {true, false}) {
    for (const v1::Service& service : reply.services()) {
      for (const v1::Budget& one : service.budgets()) {
        if (one.defending() != defending) continue;
        table.add({service.name(), one.flood(), per_second(one.rate()), per_second(one.baseline()),
                   one.automatic() ? per_second(one.threshold()) : "-",
                   one.has_allowance() ? per_second(one.allowance()) : one.ceiling(),
                   defending ? one.cause() : "off"});
      }
    }
  }
  return table;
}

Table strain_table(const v1::StatusReply& reply) {
  Table table{{"ORIGIN OF", "SYMPTOM", ">NOW", ">USUALLY", "STRAIN"}};
  for (const bool strained : {true, false}) {
    for (const v1::Service& service : reply.services()) {
      for (const v1::Strain& one : service.strain()) {
        if (one.strained() != strained || (!one.has_share() && !one.has_usual_share())) continue;
        table.add({service.name(), one.symptom(), one.has_share() ? percent(one.share()) : "-",
                   one.has_usual_share() ? percent(one.usual_share()) : "-", strained ? "YES" : "no"});
      }
    }
  }
  return table;
}

Exit status(const Invocation& invocation) {
  const auto reply = invocation.client.call(&Admin::Status, invocation.request<v1::StatusRequest>());
  const auto rows = [&](const Table& table) {
    return table.first_rows(invocation.has("--all") ? SIZE_MAX : kRowsOfServices,
                            "--all shows all, and --service one");
  };
  show(invocation, reply,
       sections({status_summary(reply), rows(settings_table(reply)), rows(fault_table(reply)),
                 rows(budget_table(reply)), rows(strain_table(reply)),
                 rows(certificate_table(reply.inspector())), port_table(reply.ports()),
                 routing_section(reply)}));
  return reply.healthy() ? Exit::ok : Exit::failed;
}

Table service_table(const v1::StatsReply& reply) {
  std::vector<v1::ServiceTraffic> services{reply.services().begin(), reply.services().end()};
  std::ranges::stable_sort(services, std::greater{}, [](const v1::ServiceTraffic& service) {
    return std::pair{service.under_attack(), service.block_rate() + service.pass_rate()};
  });
  Table table{
      {"SERVICE", "MODE", "STATE", ">REQUESTS", ">PASSED", reply.enforce() ? ">DROPPED" : ">WOULD REFUSE"}};
  for (const v1::ServiceTraffic& one : services) {
    table.add({one.name() + (one.has_fault() ? " (FAULT)" : ""),
               one.mode() + (one.enforce() == reply.enforce() ? "" : " (observing)"),
               condition_of(one, reply.bypass()), per_second(one.request_rate()), per_second(one.pass_rate()),
               per_second(one.block_rate())});
  }
  return table;
}

std::string top_summary(const v1::StatsReply& reply) {
  std::string load;
  for (const v1::Lcore& lcore : reply.lcores()) {
    load += fmt::format(" {} {}", lcore.name(), lcore.healthy() ? percent(lcore.load()) : "STUCK");
  }
  std::string tables;
  for (const v1::Table& table : reply.tables())
    tables += fmt::format(" {} {}", table.name(), percent(table.fullest()));
  std::string missed;
  for (const v1::Port& port : reply.ports()) {
    missed +=
        fmt::format(" {} {}{}", port.side(), grouped(port.missed()), port.link_up() ? "" : " (LINK DOWN)");
  }
  const auto if_any = [](std::string_view label, const std::string& text) {
    return text.empty() ? "" : line("{:<8}{}", label, text);
  };
  return line("seawall  {}, {}", reply.mode(), enforcement_of(reply)) +
         line("packets  offered {}  passed {}  {} {}", per_second(reply.offered_rate()),
              per_second(reply.pass_rate()), reply.enforce() ? "dropped" : "would refuse",
              per_second(reply.block_rate())) +
         if_any("range", reply.has_since() ? " " + range_of(reply) : "") + if_any("load", load) +
         if_any("tables", tables) + if_any("missed", missed);
}

// The value comes last, since a user agent can be long.
std::string render_ranking(const v1::StatsReply& reply, const std::string& by) {
  const char* heading = by == "ja4" ? "JA4" : by == "path" ? "PATH" : "USER AGENT";
  Table table{
      {">NOW", ">LAST MINUTE", ">SHARE", reply.enforce() ? ">REFUSED" : ">WOULD REFUSE", "SERVICE", heading}};
  for (const v1::Ranked& one : reply.ranking()) {
    table.add({per_second(static_cast<double>(one.rate())), grouped(one.total()), percent(one.share()),
               grouped(one.refused()), one.service(), one.value()});
  }
  return sections(
      {top_summary(reply), reply.ranking().empty() ? "nothing to rank in the last minute\n" : table.text()});
}

// The tables share the terminal's rows, and each keeps its first rows, which have the most traffic.
std::string render_top(const v1::StatsReply& reply, const std::string& by, std::size_t rows) {
  if (!by.empty()) return render_ranking(reply, by);
  constexpr std::size_t other_rows = 13;  // The summary, the headings and the gaps.
  std::size_t rows_left = std::max(rows, other_rows + 3) - other_rows;
  Table services = service_table(reply);
  Table reasons = reason_table(reply.reasons(), reply.enforce(), reply.has_since());
  Table offenders = offender_table(reply.top_offenders(), reply.enforce(), reply.has_since());
  if (rows != SIZE_MAX) rows_left -= services.shorten(rows_left / 3);
  rows_left -= reasons.shorten(rows_left / 2);
  const auto fit_requests = [&](Table& table) {
    constexpr std::size_t heading_and_gap = 2;
    if (const std::size_t kept = table.shorten(std::max<std::size_t>(rows_left / 3, 1)); kept > 0)
      rows_left -= std::min(rows_left - 1, kept + heading_and_gap);
  };
  Table checks = check_table(reply, reply.has_since());
  Table inspected = inspected_table(reply, reply.has_since());
  fit_requests(checks);
  fit_requests(inspected);
  offenders.shorten(rows_left);
  return sections(
      {top_summary(reply),
       rows == SIZE_MAX ? services.first_rows(kRowsOfServices, "--service shows one") : services.text(),
       reasons.text(), checks.text(), inspected.text(), offenders.text()});
}

// Draws over the last screen, and stops short of scrolling.
std::string top_screen(const v1::StatsReply& reply, const std::string& by) {
  winsize terminal{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) != 0 || terminal.ws_col == 0) terminal = {24, 80};
  const std::string text = render_top(reply, by, terminal.ws_row);
  std::string screen = "\x1b[H";
  std::size_t rows = 0;
  for (std::size_t at = 0, end = 0; (end = text.find('\n', at)) != std::string::npos; at = end + 1) {
    rows += (end - at) / terminal.ws_col + 1;
    if (rows >= terminal.ws_row) break;
    screen += text.substr(at, end - at) + "\x1b[K\n";
  }
  return screen + "\x1b[J";
}

Exit top(const Invocation& invocation) {
  const bool is_range = invocation.has("--since") || invocation.has("--until");
  const bool terminal = !invocation.json && !is_range && isatty(STDOUT_FILENO) != 0;
  const bool endless = terminal && !invocation.has("--count");
  const std::uint32_t count = invocation.has("--count") ? invocation.number("--count") : 1;
  const Duration interval =
      invocation.has("--interval") ? invocation.duration("--interval") : std::chrono::seconds{1};
  auto request = invocation.request<v1::StatsRequest>();

  catch_interrupts();
  for (std::uint32_t shown = 1;; ++shown) {
    const auto reply = invocation.client.call(&Admin::Stats, request);
    if (interrupted) return Exit::ok;
    show(invocation, reply,
         terminal ? top_screen(reply, request.by()) : render_top(reply, request.by(), SIZE_MAX));
    if (!endless && shown >= count) return Exit::ok;
    for (const Instant next = Clock::now() + interval; Clock::now() < next && !interrupted;) {
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
    }
  }
}

std::string percentile_table(const v1::ReportReply& reply) {
  Table table{{"A CLIENT IN ONE WINDOW", "SERVICE", "LIMIT", ">WINDOWS", ">LEFT OUT", ">P50", ">P90", ">P99",
               ">P99.9", ">MOST"}};
  for (const v1::Percentiles& one : reply.client_rates()) {
    table.add({one.unit(), one.service(), one.limit(), grouped(one.windows()), grouped(one.left_out()),
               grouped(one.p50()), grouped(one.p90()), grouped(one.p99()), grouped(one.p999()),
               grouped(one.max())});
  }
  return table.text();
}

// TOML, comments included.
std::string proposals(const v1::ReportReply& reply) {
  std::string text;
  std::string service;
  for (const v1::Percentiles& one : reply.client_rates()) {
    if (one.proposal().empty()) continue;
    if (std::exchange(service, one.service()) != one.service())
      text += line("# Proposed for the [[service]] {}: twice P99.9, rounded up.", service);
    text += line("{}{}", one.proposal(),
                 one.windows() < kWindowsToRelyOn ? "  # From too few windows to rely on." : "");
  }
  return text;
}

std::string render_report(const v1::ReportReply& reply, bool is_range) {
  const std::string head =
      line("packets {}: {}", is_range ? range_of(reply) : "since " + api::format_time(reply.since()),
           packet_totals(reply));
  Table banned{{"BANNED", "WHERE", "AT", "WHY"}};
  Table observed{{"WOULD BE BANNED", "WHERE", "AT", "WHY"}};
  for (const v1::Standing& ban : reply.banned()) {
    Table& table = ban.observed() ? observed : banned;
    table.add(
        {ban.prefix(), api::describe_reach(ban), api::format_time(ban.since()), api::describe_excess(ban)});
  }
  std::vector<v1::CutCount> counts{reply.cuts().begin(), reply.cuts().end()};
  std::ranges::stable_sort(counts, std::greater{}, &v1::CutCount::total);
  Table cuts{{reply.enforce() ? "CUT FOR" : "WOULD BE CUT FOR", "SERVICE", ">CONNECTIONS"}};
  for (const v1::CutCount& one : counts) cuts.add({one.cause(), one.service(), grouped(one.total())});
  return sections({head, reason_table(reply.reasons(), reply.enforce(), is_range).text(),
                   check_table(reply, is_range).text(), inspected_table(reply, is_range).text(),
                   cuts.first_rows(kRowsOfServices, "--service shows one's"),
                   offender_table(reply.offenders(), reply.enforce(), is_range).text(), banned.text(),
                   observed.text(), percentile_table(reply), proposals(reply)});
}

Exit report(const Invocation& invocation) {
  const auto reply = invocation.client.call(&Admin::Report, invocation.request<v1::ReportRequest>());
  return show(invocation, reply,
              render_report(reply, invocation.has("--since") || invocation.has("--until")));
}

}  // namespace

std::vector<Command> status_commands() {
  const Parameter offenders{"--top", "N", "So many offenders or rows, 1,000 at most"};
  return {
      {"status",
       "Show the mode, the lists' sizes, the services and the ports",
       {"status", "status --service shop", "--json status"},
       {kServiceOption, {"--all", "", "Every service and certificate, and not only the first 20"}},
       status},
      {"top",
       "Watch traffic, offenders and load live",
       {"top", "top --by ja4", "--json top --count 10", "top --service shop --since 2h --until 1h"},
       {{"--service", "NAME", "Only this service's traffic"},
        {"--by",
         "FIELD",
         "Rank the last minute's requests by this",
         Count::optional,
         {"ja4", "path", "user-agent"}},
        kSinceOption,
        kUntilOption,
        offenders,
        {"--interval", "TIME", "Between screens: 1s by default"},
        {"--count", "N", "So many screens: by default one, or on a terminal until interrupted"}},
       top},
      {"report",
       "Show who was refused, or in observe mode would be, and propose limits",
       {"report --top 100", "report --service shop --since 1d"},
       {offenders, kServiceOption, kSinceOption, kUntilOption},
       report},
  };
}

}  // namespace seawall::ctl
