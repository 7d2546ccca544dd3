// What is attacking, and whether visitors get through.

const MOST_CHARTS = 6;
const MOST_ROWS = 50;

function originBadge(service) {
  const strained = service.strain.filter(strain => strain.strained);
  if (strained.length) return badge("Origin " + strained.map(strain => SYMPTOMS[strain.symptom]).join(", "), "bad");
  return service.strain.some(strain => strain.share !== null) ? badge("Origin healthy", "good")
                                                              : badge("Origin: too little traffic to tell");
}

function stateBadges(traffic) {
  const defences = traffic.defences.map(flood => DEFENCES[flood]).join(" and ");
  return [
    traffic.under_attack ? badge(defences ? `Defending against ${defences}` : "Under attack", "bad") : badge("Calm", "good"),
    !traffic.enforce && badge("Only observing", "warn"),
    traffic.mode === "fail-closed" && badge("fail-closed", "warn")];
}

function nodeWarnings(stats, status) {
  return [
    stats.bypass && "The wire is bypassed: everything passes uncounted.",
    !stats.enforce && "Observing: everything passes, and what is shown as stopped only would have been.",
    ...stats.lcores.filter(lcore => !lcore.healthy).map(lcore => `${lcore.name} is making no progress.`),
    ...stats.ports.filter(port => !port.link_up).map(port => `The ${port.side} link is down.`),
    ...new Set([...stats.warnings, ...status.warnings]),
  ].filter(Boolean);
}

// The points to draw, and the latest minute, which alone tells passed requests from stopped ones.
async function loadTraffic(service, range) {
  const {points} = await get("timeline", {service, since: "1h"}, 4);
  const minute = points.at(points.at(-1)?.seconds < 5 && points.length > 1 ? -2 : -1);
  if (range === "24h") return {minute, points: (await get("timeline", {service, since: range}, 30)).points};
  if (range !== "5m") return {minute, points};
  const {history} = await get("stats", {service, history: 300, top: 1});
  return {minute, points: history.map(({time, pass_rate, block_rate}) =>
    ({time, seconds: 1, packets: pass_rate + block_rate, stopped_packets: block_rate}))};
}

function serviceCard({traffic, service, minute, points}, parameters) {
  const stopped = minute?.stopped_requests ?? 0;
  return h("section.card", {"data-key": traffic.name},
    h("div.row", h("h2", h("a", {href: linkTo("overview", {...parameters, service: traffic.name})}, traffic.name)),
      stateBadges(traffic), service && originBadge(service)),
    figures(["Passed now", scaled(traffic.pass_rate), "packets/s"], ["Stopped now", scaled(traffic.block_rate), "packets/s"],
      ["Passed, 1 min", scaled(Math.max(0, (minute?.requests ?? 0) - stopped)), "requests/s"],
      ["Stopped, 1 min", scaled(stopped), "requests/s"]),
    chart(points, parameters.unit === "requests" && parameters.range !== "5m" ? "requests" : "packets"),
    service?.budgets.filter(budget => budget.defending).map(budget =>
      h("p.faint", `${scaled(budget.rate)} ${DEFENCES[budget.flood]} a second: ${budget.cause}.`)));
}

function otherServices(rows, parameters) {
  return card("Other services",
    table(rows.slice(0, MOST_ROWS), row => row.traffic.name, [
      ["Service", "word", ({traffic}) => h("a", {href: linkTo("overview", {...parameters, service: traffic.name})}, traffic.name)],
      ["State", "text", ({traffic, service}) => [stateBadges(traffic), service && originBadge(service)]],
      ["Passed packets/s", "number", row => scaled(row.traffic.pass_rate)],
      ["Stopped packets/s", "number", row => scaled(row.traffic.block_rate)],
      ["Requests/s", "number", row => scaled(row.traffic.request_rate)]]),
    rows.length > MOST_ROWS && h("p.faint", `And ${rows.length - MOST_ROWS} more: choose one above.`));
}

function offenderTable(offenders) {
  return table(offenders, one => `${one.ip} ${one.service}`, [
    ["Source", "word", one => addressLink(one.ip)],
    ["Network", "text", networkOf],
    ["Service", "word", one => one.service],
    ["Why", "text", one => spaced(one.reason) + (one.rule && ` (${one.rule})`)],
    ["Packets/s", "number", one => scaled(one.rate)],
    ["", "buttons", one => one.reason !== "blocklisted" && blockButton(one.ip, one.service)],
  ], "No one has been refused lately.");
}

function rankingTable(ranking) {
  return table(ranking, one => `${one.service} ${one.value}`, [
    ["Value", "text", one => h("code", one.value || "(none)")],
    ["Service", "word", one => one.service],
    ["Requests", "number", one => scaled(one.total)],
    ["Stopped", "number", one => scaled(one.refused)],
  ], "No requests in the last minute.");
}

async function overviewPage(parameters) {
  const {service} = parameters;
  const [stats, status, {attacks}, {events}] = await Promise.all([
    get("stats", {service, by: parameters.by ?? "path", top: 8}), getStatus(),
    get("attacks", {service, since: "1m", brief: true}), get("events", {service, last: 500}, 5)]);
  const services = new Map(status.services.map(one => [one.name, one]));
  const rows = stats.services.map(traffic => ({traffic, service: services.get(traffic.name)}))
    .sort((one, other) => other.traffic.under_attack - one.traffic.under_attack);
  const charted = await Promise.all(rows.slice(0, MOST_CHARTS).map(async row =>
    ({...row, ...await loadTraffic(row.traffic.name, parameters.range)})));
  const ongoing = attacks.filter(attack => attack.ongoing);
  const warnings = nodeWarnings(stats, status);
  const chooser = serviceChoice(status, service, true);
  chooser.onchange = event => location.assign(linkTo("overview", {...parameters, service: event.target.value}));
  return [
    h("div.row", h("h1", service ?? "Overview"), badge(stats.mode), stats.enforce && !stats.bypass && badge("enforcing"),
      h("div.end.row", status.services.length > 1 && chooser,
        parameters.range !== "5m" && tabs("overview", parameters, "unit", {packets: "Packets", requests: "Requests"}),
        tabs("overview", parameters, "range", {"1h": "Hour", "24h": "Day", "5m": "5 minutes"}))),
    ongoing.slice(0, 3).map(attack => h("p.banner.bad", {"data-key": attack.id},
      h("a", {href: linkTo("attacks", {id: attack.id})}, `Attack ${attack.id}`), ": ", attack.summary)),
    ongoing.length > 3 && h("p.banner.bad", h("a", {href: "#attacks"}, "More attacks are going on.")),
    warnings.length > 0 && h("div.banner.warn", warnings.slice(0, 5).map(warning => h("p", warning)),
      warnings.length > 5 && h("p", `And ${warnings.length - 5} more: see seawallctl status.`)),
    h("div.columns", {"data-key": "services"}, charted.map(row => serviceCard(row, parameters))),
    rows.length > MOST_CHARTS && otherServices(rows.slice(MOST_CHARTS), parameters),
    h("div.columns", {"data-key": "top"},
      card("Most refused sources", offenderTable(stats.top_offenders)),
      h("section.card", h("div.row", h("h2", "Requests of the last minute"),
        h("div.end", tabs("overview", parameters, "by", {path: "Path", "user-agent": "User agent", ja4: "JA4"}))),
        rankingTable(stats.ranking))),
    card("Latest events", eventTable(events.filter(({kind}) => kind !== "throttle" && kind !== "reset").slice(-10).reverse())),
  ];
}

