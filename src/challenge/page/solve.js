// Solves the challenge and sends the answer. It runs in one function with link.js or form.js, which define
// onSolved(), onStuck(message) and onNewTab(click).

var box = document.getElementById("seawall");
var status = box.querySelector("p"), bar = box.querySelector("progress"), button = box.querySelector("button");
var challenge = box.dataset.challenge, difficulty = +box.dataset.difficulty;

function stop(message, label, action) {
  status.textContent = message;
  bar.hidden = true;
  if (!action) return;
  button.textContent = label;
  button.hidden = false;
  button.onclick = action;
}

function setReferrerPolicy(policy) {
  var meta = document.createElement("meta");
  meta.name = "referrer";
  meta.content = policy;
  document.head.appendChild(meta);
}

var sameSite = "Lax";
function setCookie(name, value, seconds) {
  document.cookie = name + "=" + value + "; Path=/; Max-Age=" + seconds + "; SameSite=" + sameSite;
}

function keepsCookies() {
  try {
    setCookie("seawall_test", 1, 5);
    return document.cookie.indexOf("seawall_test=1") >= 0;
  } catch (refused) { return false; }
}

// True on the fourth page in a row: our answers are not getting through.
function isLooping() {
  try {
    var last = (sessionStorage.seawall || "0 0").split(" ");
    rounds = Date.now() - last[1] < 15000 ? +last[0] + 1 : 1;
    sessionStorage.removeItem("seawall");
    return rounds > 3;
  } catch (refused) { return false; }
}

// Called when a round ends, so that a slow device's rounds are in a row too.
var rounds = 0;
function saveRound() {
  try { sessionStorage.seawall = rounds + " " + Date.now(); } catch (refused) {}
}

// SHA-256 of one block, since pages on http: have no crypto.subtle. Its constants are roots of primes.
var K = new Int32Array(64), H = new Int32Array(64), W = new Int32Array(64);
for (var n = 2, found = 0; found < 64; n++) {
  for (var factor = 2; n % factor; factor++);
  if (factor < n) continue;
  H[found] = Math.sqrt(n) % 1 * 4294967296;
  K[found++] = Math.cbrt(n) % 1 * 4294967296;
}

function firstWordOfHash() {
  var a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6], h = H[7], i, x, y;
  for (i = 16; i < 64; i++) {
    x = W[i - 15]; y = W[i - 2];
    W[i] = W[i - 16] + W[i - 7] + ((x >>> 7 | x << 25) ^ (x >>> 18 | x << 14) ^ x >>> 3) +
      ((y >>> 17 | y << 15) ^ (y >>> 19 | y << 13) ^ y >>> 10);
  }
  for (i = 0; i < 64; i++) {
    x = h + K[i] + W[i] + (e & f ^ ~e & g) + ((e >>> 6 | e << 26) ^ (e >>> 11 | e << 21) ^ (e >>> 25 | e << 7)) | 0;
    y = (a & b ^ a & c ^ b & c) + ((a >>> 2 | a << 30) ^ (a >>> 13 | a << 19) ^ (a >>> 22 | a << 10)) | 0;
    h = g; g = f; f = e; e = d + x | 0; d = c; c = b; b = a; a = x + y | 0;
  }
  return a + H[0] | 0;
}

// The block is the challenge's 48 letters, a dot, a nonce of twice three letters, and the padding.
var TRIPLES = 26 * 26 * 26, round = 0, scheduler = new MessageChannel();
function triple(n) { return 0x616161 + (n % 26 << 16 | n / 26 % 26 << 8 | n / 676); }
function letters(word) { return String.fromCharCode(word >> 16 & 255, word >> 8 & 255, word & 255); }
for (var at = 0; at < 48; at++) W[at >> 2] |= challenge.charCodeAt(at) << 24 - at % 4 * 8;
W[15] = 55 * 8;

function search() {
  W[12] = 46 << 24 | triple(round++);
  for (var n = 0; n < TRIPLES; n++) {
    W[13] = triple(n) << 8 | 128;
    if (Math.clz32(firstWordOfHash()) >= difficulty) return finish(letters(W[12]) + letters(W[13] >> 8));
  }
  bar.value = 1 - Math.exp(-round * TRIPLES / Math.pow(2, difficulty));
  scheduler.port2.postMessage(0);  // Unlike a timer, this keeps its pace in a hidden tab.
}

function finish(nonce) {
  setCookie("seawall_answer", challenge + "." + nonce, 300);
  bar.value = 1;
  sendAnswer(3);
}

// The cookie goes on a small request, so that an upload is not sent only to be redirected. If that request
// fails, the cookie is still there for the next one.
function sendAnswer(tries) {
  function onReply(again) {
    if (again && tries > 1) return setTimeout(sendAnswer, 1000, tries - 1);
    saveRound();
    onSolved();
  }
  fetch(location.origin + box.dataset.answerPath,
    {credentials: "same-origin", cache: "no-store", redirect: "manual", referrerPolicy: "no-referrer"})
    .then(function (reply) { onReply(reply.status === 503); }, function () { onReply(true); });
}

function isFramedByAnother() {
  try { return top.location.origin !== location.origin; } catch (refused) { return true; }
}

// Many browsers give such a frame no cookies at all.
if (top !== self && isFramedByAnother()) {
  var link = box.appendChild(document.createElement("p")).appendChild(document.createElement("a"));
  link.textContent = "Open " + location.host + " in a new tab";
  link.href = location.origin + "/";
  link.target = "_blank";
  link.rel = "noreferrer";
  link.onclick = onNewTab;
}
// A frame in another site's page can keep no other kind of cookie.
if (top !== self && !keepsCookies()) sameSite = "None; Secure; Partitioned";
if (!keepsCookies()) return onStuck("This check needs cookies. Allow them for this site.");
if (isLooping()) return onStuck("The check keeps starting over. See whether something removes cookies, or your address keeps changing.");
status.textContent = "This takes a moment, and you need not do anything.";
bar.hidden = false;
scheduler.port1.onmessage = search;
scheduler.port2.postMessage(0);
