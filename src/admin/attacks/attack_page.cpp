#include "admin/attacks/attack_page.hpp"

#include <fmt/format.h>

#include "api/attack_text.hpp"
#include "api/text.hpp"
#include "base/text.hpp"

namespace seawall::admin {
namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view kPageHead = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; line-height: 1.25 } h2 { font-size: 1.1rem; margin: 2rem 0 .4rem }
h1, p { overflow-wrap: anywhere } section { overflow-x: auto; break-inside: avoid }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid #8884; white-space: nowrap }
.number { text-align: right; font-variant-numeric: tabular-nums }
.text { white-space: pre-wrap; overflow-wrap: anywhere; min-width: 12rem }
svg { width: 100%; height: 9rem; border-bottom: 1px solid #888 }
.passed { color: #2b87ad } .stopped { color: #d9622b } path { fill: currentColor }
footer { margin-top: 2rem; font-size: .85rem }
</style>
)html";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text)
    contains("&<>\"'", {&letter, 1}) ? html += fmt::format("&#{};", int{letter}) : html += letter;
  return html;
}

std::string count_cell(std::uint64_t count) {
  return api::short_count(static_cast<double>(count));
}

// A heading that begins with '>' is over numbers, and one with '~' over text that may wrap.
std::string table_section(std::string_view title, const Cells& headings, const std::vector<Cells>& rows) {
  if (rows.empty()) return "";
  const auto class_of = [&](std::size_t column) {
    return headings[column].starts_with('>') ? "number" : headings[column].starts_with('~') ? "text" : "word";
  };
  std::string html = fmt::format("<section><h2>{}</h2>\n<table><tr>", title);
  for (std::size_t column = 0; column < headings.size(); ++column)
    html += fmt::format("<th class={}>{}</th>", class_of(column), trim(headings[column], ">~"));
  for (const Cells& row : rows) {
    html += "\n<tr>";
    for (std::size_t column = 0; column < row.size(); ++column)
      html += fmt::format("<td class={}>{}</td>", class_of(column), escaped(row[column]));
  }
  return html + "\n</table></section>\n";
}

std::string volumes_section(const v1::Attack& attack) {
  const auto row = [](std::string name, const v1::Volume& volume, auto text) {
    return Cells{std::move(name), text(static_cast<double>(volume.peak())) + "/s",
                 text(static_cast<double>(volume.total())), text(static_cast<double>(volume.stopped()))};
  };
  return table_section(
      "Volume", {"", ">Peak", ">Total", attack.observed() ? ">Would be stopped" : ">Stopped"},
      {row("Packets", attack.packets(), api::short_count), row("Bits", attack.bits(), api::short_bits),
       row("Requests", attack.requests(), api::short_count)});
}

using PointRate = double (v1::TrafficPoint::*)() const;

std::string chart_section(const v1::Attack& attack, std::string_view unit, PointRate all, PointRate stopped) {
  double most = 0;
  double seconds = 0;
  std::string upper;
  std::string lower;
  for (const v1::TrafficPoint& point : attack.timeline()) {
    const double rate = (point.*all)();
    most = std::max(most, rate);
    seconds += point.seconds();
    upper += fmt::format("V{:.1f}H{:.1f}", -rate, seconds);
    lower += fmt::format("V{:.1f}H{:.1f}", std::min((point.*stopped)() - rate, 0.0), seconds);
  }
  if (most < 1) return "";
  return fmt::format(R"html(<section><h2>{0} a second, up to {1}</h2>
<svg role="img" aria-label="{0} over time" viewBox="0 {2:.1f} {3:.1f} {4:.1f}" preserveAspectRatio="none">
<path class="stopped" d="M0 0{5}V0Z"/><path class="passed" d="M0 0{6}V0Z"/></svg>
<span class="passed">&#9632;</span> passed <span class="stopped">&#9632;</span> stopped, over {7}</section>
)html",
                     unit, api::short_count(most), -most, seconds, most, upper, lower,
                     api::length_of(attack));
}

std::string sources_section(std::string_view title, const auto& sources) {
  std::vector<Cells> rows;
  for (const v1::AttackSource& source : sources) {
    rows.push_back({source.prefix(), api::describe_network(source.network()), count_cell(source.packets()),
                    count_cell(source.requests())});
  }
  const bool has_networks = std::ranges::any_of(rows, [](const Cells& row) { return !row[1].empty(); });
  return table_section(
      title, {"From", has_networks ? "~Network" : "", ">Packets stopped", ">Requests stopped"}, rows);
}

std::string values_section(std::string_view title, const auto& values) {
  std::vector<Cells> rows;
  for (const v1::AttackValue& value : values)
    rows.push_back({value.value().empty() ? "(none)" : value.value(), count_cell(value.requests()),
                    count_cell(value.stopped())});
  return table_section(title, {"~Value", ">Requests", ">Stopped"}, rows);
}

std::string response_sections(const v1::Attack& attack) {
  std::vector<Cells> signatures;
  for (const v1::Signature& signature : attack.signatures())
    signatures.push_back(
        {api::format_time(signature.since()), signature.match(), count_cell(signature.matches())});
  std::vector<Cells> actions;
  for (const v1::Event& event : attack.actions())
    actions.push_back({api::format_time(event.time()), api::describe_action(event)});
  if (attack.more_actions() > 0) actions.push_back({"", fmt::format("and {} more", attack.more_actions())});
  if (attack.bans() > 0) actions.push_back({"", fmt::format("automatic bans: {}", attack.bans())});
  return table_section("Signatures", {"Learnt", "~Match", ">Matches"}, signatures) +
         table_section("Actions", {"Time", "~Action"}, actions);
}

}  // namespace

std::string render_attack_page(const v1::Attack& attack) {
  using Point = v1::TrafficPoint;
  std::string html{kPageHead};
  html += fmt::format(
      "<title>Attack {0} on {1}</title>\n<h1>Attack {0} on {1}</h1>\n<p>{2}</p>\n<p>From {3} to {4}.</p>\n",
      attack.id(), escaped(attack.service()), escaped(attack.summary()), api::format_time(attack.since()),
      api::format_time(attack.until()));
  html += volumes_section(attack);
  html += chart_section(attack, "Packets", &Point::packets, &Point::stopped_packets);
  html += chart_section(attack, "Requests", &Point::requests, &Point::stopped_requests);
  html += sources_section("Top sources", attack.sources()) + sources_section("Top subnets", attack.subnets());
  html += values_section("Top paths", attack.paths()) +
          values_section("Top JA4 fingerprints", attack.ja4s()) +
          values_section("Top user agents", attack.user_agents());
  return html + response_sections(attack) +
         "<footer>Recorded by Seawall. The volumes include the service's visitors. The top lists are "
         "estimates "
         "from samples, and the source of a packet outside a connection may be forged.</footer>\n</html>\n";
}

}  // namespace seawall::admin
