// Signs in, picks the page by the URL's fragment, and keeps it up to date.

const PAGES = new Map([
  ["overview", ["Overview", overviewPage]], ["attacks", ["Attacks", attacksPage]], ["lookup", ["Lookup", lookupPage]],
  ["lists", ["Lists", listsPage]], ["filters", ["Filters", filtersPage]], ["mode", ["Mode", modePage]],
]);
const REFRESH_MS = 2000;
const STALE_SECONDS = 6;
const TOKEN_KEY = "seawall-token";

const shown = {place: null, time: null, failure: "", round: 0, timer: null};

function currentPage() {
  const [name, query] = location.hash.slice(1).split(/\?(.*)/);
  return {name: PAGES.has(name) ? name : "overview", parameters: Object.fromEntries(new URLSearchParams(query))};
}

function showAge() {
  if (!session.token) return;
  const age = shown.time ? (Date.now() - shown.time) / 1000 : 0;
  const isStale = shown.time !== null && (age > STALE_SECONDS || shown.failure !== "");
  document.body.classList.toggle("stale", isStale);
  show(byId("age"), shown.time && (session.access.can_change ? "" : "Read-only. ") +
    (isStale ? `Data is ${lengthOf(age)} old` : "Live"));
  // Without the age, or a screen reader would repeat it every second.
  show(byId("problem"), isStale ? `${shown.failure || "The daemon is slow to answer."} What you see is from ${clockOf(shown.time)}.`
                                : shown.failure);
}

async function refresh() {
  clearTimeout(shown.timer);
  if (!session.token) return;
  const round = ++shown.round;
  const {name, parameters} = currentPage();
  const place = [name, parameters.id, parameters.ip, parameters.service].join();
  const [title, render] = PAGES.get(name);
  const began = Date.now();
  try {
    const access = session.access ?? await get("access");
    if (round !== shown.round) return;
    session.access = access;
    const content = await render(parameters);
    if (round !== shown.round) return;
    const view = byId("view");
    if (place !== shown.place) view.replaceChildren();
    show(view, content);
    if (place !== shown.place) view.focus({preventScroll: true});
    Object.assign(shown, {place, time: Date.now(), failure: ""});
  } catch (error) {
    if (round !== shown.round) return;
    if (error.status === 401) return signOut("The token was refused.");
    if (place !== shown.place) {
      byId("view").replaceChildren();
      Object.assign(shown, {place: null, time: null});
    }
    shown.failure = error instanceof Refusal ? `The daemon says: ${error.message}.` : "The daemon does not answer.";
  }
  document.title = `${title} - Seawall`;
  show(byId("pages"), [...PAGES].map(([page, [label]]) => h("a", {href: "#" + page, "aria-current": page === name && "page"}, label)));
  showAge();
  // A daemon that needs long for a page is asked less often.
  shown.timer = setTimeout(refresh, shown.failure ? REFRESH_MS : Math.max(REFRESH_MS, 2 * (Date.now() - began)));
}

function showSignedIn(token) {
  session.token = token;
  byId("sign-in").hidden = token !== null;
  byId("sign-out").hidden = token === null;
}

function signOut(message = "") {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN_KEY);
  showSignedIn(null);
  session.access = null;
  replies.clear();
  Object.assign(shown, {place: null, time: null, failure: "", round: shown.round + 1});
  byId("confirm").close();
  for (const id of ["view", "pages", "age", "result", "confirm"]) byId(id).replaceChildren();
  show(byId("problem"), message);
  byId("token").focus();
}

// A token that can make changes is never kept beyond the tab.
async function signIn(event) {
  event.preventDefault();
  const token = byId("token").value.trim();
  byId("token").value = "";
  if (!/^[!-~]+$/.test(token)) return signOut("The token was refused.");
  try {
    session.token = token;
    session.access = await get("access");
  } catch (error) {
    return signOut(error.status === 401 ? "The token was refused." : `Could not sign in: ${error.message}`);
  }
  (byId("remember").checked && !session.access.can_change ? localStorage : sessionStorage).setItem(TOKEN_KEY, token);
  showSignedIn(token);
  refresh();
}

byId("cleartext").hidden = isSecureContext;
byId("sign-in").onsubmit = signIn;
byId("sign-out").onclick = () => signOut();
onhashchange = () => {
  byId("result").replaceChildren();
  refresh();
};
setInterval(showAge, 1000);
showSignedIn(sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY));
if (session.token) refresh();
else byId("token").focus();
