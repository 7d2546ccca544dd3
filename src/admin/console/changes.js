// Every change goes through confirmChange().

function showResult(text, warnings = []) {
  const result = byId("result");
  result.classList.toggle("warn", warnings.length > 0);
  result.replaceChildren(h("div.row", h("div", h("p", text), warnings.map(warning => h("p", warning))),
    h("button.end", {type: "button", onclick: () => result.replaceChildren()}, "Dismiss")));
}

// `effects` says what the change will hit, and `done` turns the reply into a sentence. `source` is the form, if any.
function confirmChange({title, verb, effects, method = "POST", path, fields, done, source}) {
  const dialog = byId("confirm");
  const failure = h("p.banner.bad", {role: "alert"});
  const note = field("Note for the history", "comment", {maxlength: 500});
  const force = h("label.check", {hidden: true}, h("input", {type: "checkbox"}), "I mean it: force this");
  const submit = h("button.primary", verb);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      const response = await send(method, path, {...fields, comment: note.control.value, force: force.control.checked || undefined});
      const reply = await response.json();
      dialog.close();
      source?.reset();
      showResult(done(reply), reply.warnings);
      replies.clear();
      refresh();
    } catch (error) {
      failure.textContent = error instanceof Refusal ? error.message
        : "The daemon did not answer, so the change may or may not have been made.";
      if (error.message.includes("set force")) force.hidden = false;
      submit.disabled = false;
      note.control.focus();
    }
  }
  dialog.replaceChildren(h("form.card", {onsubmit},
    h("h1", {id: "confirm-title"}, title), h("ul", effects.filter(Boolean).map(effect => h("li", effect))),
    note, failure, force,
    h("div.row", h("button.end", {type: "button", onclick: () => dialog.close()}, "Cancel"), submit)));
  if (!dialog.open) dialog.showModal();
}

const lifetimeText = ttl => ttl ? `It ends by itself after ${lengthOf(ttl)}.` : "It lasts until someone removes it.";
const prefixEffect = prefix => [address("span", prefix), `: ${addressesIn(prefix)}`];

// `list` is "block" or "allow".
async function addToList(list, ips, service, ttl, source) {
  const blocks = list === "block";
  const verb = blocks ? "Block" : "Allow";
  const now = await get("explain", {ip: ips[0], service}).catch(() => null);
  confirmChange({
    title: `${verb} ${counted(ips.length, "prefix", "prefixes")} at ${scopeOf(service)}?`, verb, source,
    effects: [
      ...ips.slice(0, 10).map(prefixEffect), ips.length > 10 && `and ${ips.length - 10} more`,
      blocks ? "All their packets are dropped, also those of open connections."
             : "They pass every limit, filter, ban and challenge.",
      now && [address("span", now.ip), `${now.network ? ` (${networkOf(now)})` : ""} is now ${now.rung}: ${now.summary}`],
      lifetimeText(ttl)],
    path: list + "list", fields: {ips, service, ttl: +ttl || undefined},
    done: reply => `${blocks ? "Blocked" : "Allowed"} ${counted(reply.added, "prefix", "prefixes")}.`,
  });
}

function removeFromList(list, prefix, service) {
  const unblocks = list === "block";
  const verb = unblocks ? "Unblock" : "Remove";
  confirmChange({
    title: `${unblocks ? "Unblock" : "Stop allowing"} at ${scopeOf(service)}?`, verb,
    effects: [prefixEffect(prefix),
      unblocks ? "Its entry goes, and so do the bans, strikes and used-up limits of every client and subnet that it overlaps."
               : "Limits, filters, bans and challenges apply to it again."],
    method: "DELETE", path: list + "list", fields: {ips: [prefix], service},
    done: reply => `Removed ${counted(reply.removed, "entry", "entries")}` +
      (unblocks ? ` and lifted ${counted(reply.bans_lifted, "ban")}.` : ".") +
      (reply.remaining.length ? ` Still listed: ${firstFew(reply.remaining.map(entry => entry.prefix))}.` : ""),
  });
}

function blockButton(prefix, service) {
  return action("Block", () => addToList("block", [prefix], service, 3600), prefix);
}

