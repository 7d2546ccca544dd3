// The operator's filters, and the signatures that Seawall has learnt.

const servicesOf = one => scopeOf(firstFew(one.services));

function addFilter({name, match, what, limit, service, ttl}, source) {
  const effect = {drop: "are dropped", observe: "are only counted", pass: "skip the later filters",
                  limit: `are dropped beyond ${limit || "the limit"}`}[what];
  confirmChange({
    title: `Add the filter ${name} at ${scopeOf(service)}?`, verb: "Add filter", source,
    effects: [["Packets that match ", h("code", match), ` ${effect}.`],
      what !== "observe" && "It applies to visitors too, but not to the allowlist. To see what it would hit, only count first.",
      "It replaces an added filter of that name.", lifetimeText(ttl)],
    path: "filters",
    fields: {name, match, action: what === "observe" ? "drop" : what, observe: what === "observe",
             limit: what === "limit" ? limit : undefined, services: service ? [service] : [], ttl: +ttl || undefined},
    done: reply => `${reply.replaced ? "Replaced" : "Added"} the filter ${reply.filter.name}.`,
  });
}

function removeFilter(filter) {
  confirmChange({
    title: `Remove the filter ${filter.name}?`, verb: "Remove",
    effects: [["It no longer acts on ", h("code", filter.match), ` at ${servicesOf(filter)}.`],
      `It has matched ${counted(filter.packets, "packet")}.`],
    method: "DELETE", path: "filters", fields: {name: filter.name},
    done: reply => reply.removed ? `Removed the filter ${filter.name}.` : "That filter had already gone.",
  });
}

function changeSignature(signature, keeps) {
  const verb = keeps ? "Keep" : "Discard";
  confirmChange({
    title: `${verb} signature ${signature.id} at ${servicesOf(signature)}?`, verb,
    effects: [h("code", signature.match),
      `It matched ${percent(signature.flood_share)} of the flood and ${percent(signature.calm_share)} of calm traffic.`,
      keeps ? "It stays in force until it is discarded, also over a restart."
            : "It stops nothing more, and what it matched gets no signature for an hour."],
    method: keeps ? "POST" : "DELETE", path: "signatures", fields: {id: signature.id},
    done: () => `${keeps ? "Keeping" : "Discarded"} signature ${signature.id}.`,
  });
}

async function filtersPage() {
  const [status, {filters}, {signatures}] = await Promise.all([getStatus(), get("filters"), get("signatures")]);
  return [h("h1", "Filters and signatures"),
    card("Signatures", table(signatures, one => one.id, [
      ["Match", "text", one => h("code", one.match)],
      ["Service", "text", servicesOf],
      ["Of the flood", "number", one => percent(one.flood_share)],
      ["Matches", "number", one => scaled(one.matches)],
      ["Until", "word", one => timeOf(one.expires) || "discarded"],
      ["", "buttons", one => [one.expires && action("Keep", () => changeSignature(one, true), `signature ${one.id}`),
        action("Discard", () => changeSignature(one, false), `signature ${one.id}`)]],
    ], "None. Seawall learns a signature when a flood differs from calm traffic.")),
    card("Filters", table(filters, one => `${one.name} ${one.source}`, [
      ["Name", "word", one => one.name],
      ["Match", "text", one => one.match && h("code", one.match)],
      ["Action", "word", one => `${one.action} ${one.limit}${one.observe ? " (only counts)" : ""}`],
      ["Service", "text", servicesOf],
      ["Packets matched", "number", one => scaled(one.packets)],
      ["Until", "word", one => timeOf(one.expires) || "removed"],
      ["Note", "text", one => [one.fault && badge(one.fault, "bad"), one.source === "operator" ? one.comment : `from the ${one.source}`]],
      ["", "buttons", one => one.source === "operator" && action("Remove", () => removeFilter(one), one.name)]])),
    session.access.can_change && card("Add a filter", form("Add filter", addFilter,
      field("Name", "name", {required: true}),
      field("Match, in tcpdump's syntax", "match", {required: true, placeholder: "udp src port 123"}, true),
      choice("Action", "what", [["drop", "drop"], ["observe", "only count"], ["limit", "limit"], ["pass", "pass"]]),
      field("Limit, if any", "limit", {placeholder: "1000/s"}), serviceChoice(status), lifetimeChoice())),
  ];
}

