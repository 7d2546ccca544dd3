// The mode, the challenges of paths, and the bypass.

const MODES = {
  "fail-open": "Visitors are challenged only during a defence, and what cannot be tracked passes.",
  "fail-closed": "Every visitor must pass the challenge, which programs cannot, and what cannot be tracked is dropped.",
  config: "The mode in the config file applies again, or for a service with none there, the node's.",
};

function setMode({mode, service}, status) {
  const hit = status.services.filter(one => service ? one.name === service : !one.mode_set_by).map(one => one.name);
  confirmChange({
    title: `Set the mode of ${service || "the node"} to ${mode}?`, verb: "Set mode",
    effects: [MODES[mode], hit.length ? `It applies to ${firstFew(hit)}.` : "Every service has a mode of its own, which wins.",
      "It lasts until someone changes it, also over a restart."],
    path: "mode", fields: {mode, service},
    done: reply => `The mode was ${reply.previous}, and is now ${reply.mode}.`,
  });
}

function addChallenge({path_prefix, service, ttl}, source) {
  confirmChange({
    title: `Challenge a path at ${scopeOf(service)}?`, verb: "Challenge", source,
    effects: [["Whoever asks for a path under ", h("code", path_prefix), " must pass the challenge first, which programs cannot."],
      lifetimeText(ttl)],
    path: "challenge", fields: {path_prefix, service, ttl: +ttl || undefined},
    done: reply => `Challenging ${reply.challenge.path_prefix}.`,
  });
}

function removeChallenge({path_prefix, service}) {
  confirmChange({
    title: `Stop challenging a path at ${scopeOf(service)}?`, verb: "Remove",
    effects: [["Paths under ", h("code", path_prefix), " are open to all clients again."]],
    method: "DELETE", path: "challenge", fields: {path_prefix, service},
    done: reply => `Removed ${counted(reply.removed, "challenge")}.`,
  });
}

function setBypass(on) {
  confirmChange({
    title: on ? "Take this node out of the path?" : "Put this node back in the path?", verb: on ? "Bypass" : "End the bypass",
    effects: on ? ["All traffic to every service passes unfiltered, attacks too.", "Connections that Seawall takes part in may be reset."]
                : ["Every service is filtered again."],
    path: "bypass", fields: {on},
    done: reply => reply.on ? "The wire is bypassed." : "The node filters again.",
  });
}

async function modePage() {
  const [status, {challenges}] = await Promise.all([getStatus(), get("challenge")]);
  const {can_change, whole_node} = session.access;
  const services = status.services.toSorted((one, other) => !one.mode_set_by - !other.mode_set_by);
  return [
    h("div.row", h("h1", "Mode"), badge(status.mode), status.mode_set_by && h("span.faint", `set by ${status.mode_set_by}`)),
    card("Mode of each service",
      table(services.slice(0, MOST_ROWS), one => one.name, [
        ["Service", "word", one => one.name],
        ["Mode", "word", one => one.mode + (one.enforce ? "" : ", only observing")],
        ["Set by", "text", one => one.mode_set_by || "follows the node"]]),
      services.length > MOST_ROWS && h("p.faint", `And ${services.length - MOST_ROWS} more.`),
      can_change && form("Set mode", fields => setMode(fields, status), serviceChoice(status),
        choice("Mode", "mode", [["fail-closed", "fail-closed"], ["fail-open", "fail-open"], ["config", "as in the config"]]))),
    card("Challenged paths",
      table(challenges, one => `${one.service} ${one.path_prefix}`, [
        ["Path", "text", one => h("code", one.path_prefix)],
        ["Service", "word", one => scopeOf(one.service)],
        ["Until", "word", one => timeOf(one.expires) || "removed"],
        ["Note", "text", one => one.comment],
        ["", "buttons", one => (whole_node || one.service) && action("Remove", () => removeChallenge(one), one.path_prefix)]]),
      can_change && form("Challenge", addChallenge, field("Path", "path_prefix", {required: true, placeholder: "/search"}, true),
        serviceChoice(status), lifetimeChoice())),
    whole_node && card("Bypass", h("div.row",
      h("p", status.bypass ? "The wire is bypassed: everything passes uncounted." : "This node is in the path."),
      action(status.bypass ? "End the bypass" : "Bypass", () => setBypass(!status.bypass)))),
  ];
}

