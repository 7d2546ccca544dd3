// What follows the check on a page that was asked for with GET: the same URL is asked for again. A plain
// reload would make that request same-origin, with SameSite=Strict cookies and with this page as its Referer.

function onSolved() {
  status.textContent = "Done. If the page does not open, reload it.";
  reopen();
}

function onStuck(message) { stop(message + " Then try again.", "Try again", reopen); }

function reopen() {
  // Until the page has loaded, a navigation replaces its entry in the history.
  if (document.readyState !== "complete") return setTimeout(reopen, 50);
  setTimeout(function () {
    var site = box.dataset.site, from = document.referrer && new URL(document.referrer);
    if (site ? site === "same-origin" : from && from.origin === location.origin) return reopenFrom(from);
    if (top !== self) return reopenFrame();
    if (historyKeepsTrust(site, from)) return reopenByHistory("history");
    reopenFromOpaqueOrigin();
  });
}

function isWebKit() { return /^Apple/.test(navigator.vendor); }

// A sandboxed frame can navigate only the top window, and history.back() could take that window back too.
// Without the Navigation API only a reload is left, which in Firefox keeps the request as it was.
function reopenFrame() {
  if (self.navigation && !isWebKit()) return lockHistory() ? reopenByHistory("navigation") : setTimeout(reopenFrame, 50);
  setReferrerPolicy("no-referrer");
  location.reload();
}

// A page's frames share one history, so two that go back at once can undo each other's step. In Chromium the
// page that goes back releases the lock. Firefox waits for the lock to expire, so there it is short.
function lockHistory() {
  try {
    if (Date.now() < +sessionStorage.seawallFrame) return false;
    sessionStorage.seawallFrame = Date.now() + (/^Google/.test(navigator.vendor) ? 10000 : 600);
  } catch (refused) {}
  return true;
}

// The history remembers which origin began a navigation, but not the sites that it was redirected through.
// WebKit remembers neither.
function historyKeepsTrust(site, from) {
  function domain(url) { return url.hostname.split(".").slice(-2).join(); }
  if (site === "none") return true;
  if (isWebKit()) return false;
  if (!site) return true;
  return from && (site === "same-site" ? from.origin !== location.origin : domain(from) !== domain(location));
}

// For a same-origin request. This page takes the referrer's URL, so that the Referer stays the same.
function reopenFrom(from) {
  var url = location.href;
  if (!from || from.origin !== location.origin) setReferrerPolicy("no-referrer");
  else if (from.href !== url.split("#")[0]) {
    history.replaceState(null, "", from.href);
    return location.replace(url);
  }
  location.reload();
}

// Leaves for a page that goes back, so that the browser repeats the first request as it was.
function reopenByHistory(api) {
  // A browser that kept this page in memory has asked for nothing.
  onpageshow = function () { if (top === self) reopenFromOpaqueOrigin(); };
  var page = pageThatRuns("onload = function () { setTimeout(function () { " + api + ".back(); }); };" +
    "onpagehide = function () { sessionStorage.removeItem('seawallFrame'); }");
  location.assign(URL.createObjectURL(new Blob([page], {type: "text/html"})));
}

// An opaque origin is cross-site to every site. The sandboxed frame first puts a page of its own on top,
// because WebKit picks the cookies by the page that is being left.
function reopenFromOpaqueOrigin(parent) {
  var frame = document.createElement("iframe");
  var page = pageThatRuns("location.replace(" + literal(location.href) + ")");
  setReferrerPolicy("no-referrer");
  frame.hidden = true;
  frame.sandbox = "allow-scripts allow-top-navigation";
  frame.srcdoc = pageThatRuns(
    "top.location.replace(URL.createObjectURL(new Blob([" + literal(page) + "], {type: 'text/html'})))");
  (parent || box).appendChild(frame);
}

// The link itself would make the framing site's choice of URL a same-origin request.
function onNewTab(click) {
  var tab = open("");
  if (!tab) return;
  click.preventDefault();
  tab.opener = null;
  reopenFromOpaqueOrigin(tab.document.body);
}

function pageThatRuns(code) { return "<!DOCTYPE html><p>The check is done.<script>" + code + "</" + "script>"; }

// An expression for the text, which cannot end a string or a script.
function literal(text) { return 'decodeURIComponent("' + encodeURIComponent(text) + '")'; }
