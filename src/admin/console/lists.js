// The blocklist with the automatic bans, and the allowlist.

function entryTable(entries) {
  const canRemove = entry => (entry.source === "operator" || entry.source === "automatic") &&
    (session.access.whole_node || entry.service !== "");
  return table(entries, entry => `${entry.prefix} ${entry.list} ${entry.service} ${entry.source}`, [
    ["Prefix", "word", entry => addressLink(entry.prefix)],
    ["List", "word", entry => entry.list],
    ["Service", "word", entry => scopeOf(entry.service)],
    ["By", "text", entry => entry.actor || entry.source],
    ["Until", "word", entry => timeOf(entry.expires) || "removed"],
    ["Note", "text", entry => entry.comment],
    ["", "buttons", entry => canRemove(entry) && action(entry.list === "block" ? "Unblock" : "Remove",
      () => removeFromList(entry.list, entry.prefix, entry.service), entry.prefix)],
  ], "No entries.");
}

async function listsPage({after, ...parameters}) {
  const list = parameters.list === "allow" ? "allow" : "block";
  const source = parameters.source === "all" ? undefined : parameters.source;
  // The daemon goes through a whole list for each page, and one may have millions of entries.
  const [status, reply] = await Promise.all([getStatus(), get(list + "list", {source, after, limit: 100}, 4)]);
  const add = ({ips, service, ttl}, source) => addToList(list, ips.split(/[\s,]+/).filter(Boolean), service, ttl, source);
  return [
    h("div.row", h("h1", "Lists"), h("div.end", tabs("lists", parameters, "list", {block: "Blocklist", allow: "Allowlist"}))),
    session.access.can_change && card(`Add to the ${list}list`, form(list === "block" ? "Block" : "Allow", add,
      field("Addresses and prefixes", "ips", {required: true, placeholder: "203.0.113.7 198.51.100.0/24"}, true),
      serviceChoice(status), lifetimeChoice())),
    h("section.card",
      h("div.row", h("h2", counted(reply.total, "entry", "entries")), h("div.end", tabs("lists", parameters, "source",
        {all: "All", operator: "Operators", automatic: "Automatic", config: "Config"}))),
      entryTable(reply.entries),
      h("div.row", after && h("a", {href: linkTo("lists", parameters)}, "First page"),
        reply.next && h("a", {href: linkTo("lists", {...parameters, after: reply.next})}, "Next page"))),
  ];
}

