#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>

#include "app/printing.hpp"
#include "app/replay/findings.hpp"

namespace seawall::app {
namespace {

constexpr std::size_t kMaxRows = 20;

void print_totals(const v1::ReplayReport& report, Instant start) {
  fmt::print("{}", counted(report.packets(), "packet"));
  if (report.packets() != 0) {
    fmt::print(" in {:.3f} s, from {:%F %T} UTC", report.seconds(),
               fmt::gmtime(std::time_t{second_of(start)}));
  }
  fmt::print("\n{} passed, {} dropped", report.passed(), report.dropped());
  if (!report.enforce()) fmt::print(" (enforcing would have refused {})", report.refused());
  fmt::print("\n{}, {} refused\n", counted(report.requests(), "HTTP request"), report.refused_requests());
}

void print_services(const v1::ReplayReport& report) {
  if (report.services_size() < 2) return;
  constexpr std::string_view kRow = "  {:<24} {:>10} {:>10} {:>10}{}\n";
  fmt::print("\nServices\n");
  fmt::print(kRow, "service", "packets", "requests", "refused", "");
  for (const v1::ReplayReport::Service& service : report.services()) {
    if (service.packets() == 0 && report.services_size() > static_cast<int>(kMaxRows)) continue;
    fmt::print(kRow, service.name(), service.packets(), service.requests(), service.refused_requests(),
               service.enforce() ? "" : "  (observing)");
  }
}

void print_verdicts(const Findings& findings) {
  if (findings.report.packets() != 0) fmt::print("\nVerdicts\n");
  for (const ReasonInfo& info : kReasons) {
    if (findings.reasons[info.reason] == 0) continue;
    fmt::print("  {:>10}  {:<8}  {:<19}  {}\n", findings.reasons[info.reason], name_of(info.outcome),
               info.name, info.text);
  }
}

void print_clients(const Findings& findings) {
  const std::vector<RefusedClient> clients = findings.refusals.heaviest(kMaxRows);
  if (clients.empty()) return fmt::print("\nNo one would have been refused.\n");
  fmt::print("\nWho would have been refused\n  {:<28} {:>10} {:>10}  why\n", "client", "packets", "from");
  for (const RefusedClient& entry : clients) {
    fmt::print("  {:<28} {:>10} {:>8.3f} s  {}{}\n", entry.client.to_string(), entry.packets,
               in_seconds(entry.first_time - findings.start), info_of(entry.first_reason).text,
               entry.last_reason == entry.first_reason
                   ? ""
                   : fmt::format("; at last {}", name_of(entry.last_reason)));
  }
  if (findings.refusals.clients() > clients.size()) {
    fmt::print("  and {} more\n", findings.refusals.clients() - clients.size());
  }
}

void print_escalations(const Findings& findings) {
  const std::vector<EscalationState> escalated = findings.refusals.escalations();
  if (escalated.empty()) return;
  const auto& services = findings.report.services();
  fmt::print("\nHighest rung reached\n");
  for (const EscalationState& state : std::span{escalated}.first(std::min(kMaxRows, escalated.size()))) {
    fmt::print("  {:<28} {:<10} {:>8.3f} s  {} {} in one window, against {}", state.prefix().to_string(),
               name_of(state.level), in_seconds(state.since - findings.start), state.seen,
               name_of(state.unit), to_string(state.limit));
    if (state.service < services.size()) fmt::print(" at {}", services[state.service].name());
    fmt::print("{}\n", state.node_wide ? ", widened to every service" : "");
  }
  if (escalated.size() > kMaxRows) fmt::print("  and {} more\n", escalated.size() - kMaxRows);
}

void print_signatures(const v1::ReplayReport& report) {
  for (const v1::ReplayReport::Signature& one : report.signatures()) {
    fmt::print(
        "\nSignature at {:.3f} s, of {:.1f}% of the flood and {:.2f}% of calm traffic; it then matched "
        "{}\n{}\n",
        one.seconds(), 100 * one.flood_share(), 100 * one.calm_share(),
        counted(one.packets(), one.flood() == "requests" ? "request" : "packet"), one.match());
  }
}

}  // namespace

void print_report(const Findings& findings) {
  print_totals(findings.report, findings.start);
  print_services(findings.report);
  print_verdicts(findings);
  print_clients(findings);
  print_escalations(findings);
  print_signatures(findings.report);
  fmt::print("\n");
  for (const std::string& note : findings.report.notes()) fmt::print("{}\n", note);
}

}  // namespace seawall::app
