// The token goes only in a header. With no cookie, another site's page has nothing to make a call with.

const session = {token: null, access: null};
const replies = new Map();

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function send(method, path, fields = {}) {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined && value !== "");
  const isGet = method === "GET";
  const response = await fetch(`edge/${path}${isGet && given.length ? "?" + new URLSearchParams(given) : ""}`, {
    method,
    headers: {Authorization: "Bearer " + session.token},
    body: isGet ? undefined : JSON.stringify(Object.fromEntries(given)),
    signal: AbortSignal.timeout(isGet ? 10000 : 30000),
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new Refusal(response.status, reply.error ?? `status ${response.status}`);
}

// A costly call may be answered from a reply that is up to `seconds` old.
async function get(path, fields = {}, seconds = 0) {
  // With the token, as a reply may arrive after its caller has signed out.
  const key = JSON.stringify([session.token, path, fields]);
  for (const [other, {expires}] of replies) {
    if (expires <= performance.now()) replies.delete(other);
  }
  if (replies.has(key)) return replies.get(key).reply;
  const reply = await (await send("GET", path, fields)).json();
  if (seconds) replies.set(key, {reply, expires: performance.now() + 1000 * seconds});
  return reply;
}

const getStatus = () => get("status", {}, 3);

async function download(path, fields, name) {
  try {
    const url = URL.createObjectURL(await (await send("GET", path, fields)).blob());
    h("a", {href: url, download: name}).click();
    setTimeout(() => URL.revokeObjectURL(url), 60000);
  } catch (error) {
    showResult(`${name} could not be fetched.`, [error.message]);
  }
}

