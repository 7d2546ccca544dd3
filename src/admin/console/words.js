// Numbers, times and the daemon's names, as people read them.

function scaled(number, gap = "") {
  let power = 0;
  for (; number >= 999.5 && power < 5; power++) number /= 1000;
  const digits = power ? number.toPrecision(3) : number > 0 && number < 9.95 ? +number.toFixed(1) : Math.round(number);
  return digits + gap + ["", "k", "M", "G", "T", "P"][power];
}

const bits = number => scaled(number, " ") + "bit";
const percent = share => Math.floor(share * 1000) / 10 + "%";
const counted = (count, one, many = one + "s") => `${count.toLocaleString("en")} ${count == 1 ? one : many}`;
const spaced = name => name.replaceAll("_", " ");
const scopeOf = service => service ? service : "every service";

function lengthOf(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

// In the browser's time zone, with the date unless that is today's.
function clockOf(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? {} : {dateStyle: "medium"};
  return date.toLocaleString([], {...day, timeStyle: "medium", hourCycle: "h23"});
}

function firstFew(names, most = 8) {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

function networkOf({network}) {
  if (!network) return "";
  return [network.asn ? `AS${network.asn} ${network.name}`.trim() : "", network.country].filter(Boolean).join(", ");
}

function addressesIn(prefix) {
  const width = prefix.includes(":") ? 128 : 32;
  const hostBits = width - (prefix.split("/")[1] ?? width);
  if (!(hostBits >= 0 && hostBits <= width)) return "not a prefix";
  if (hostBits < 64) return counted(2 ** hostBits, "address", "addresses");
  return counted(2 ** (hostBits - 64), "network") + " of size /64";
}

const DEFENCES = {requests: "requests", syns: "SYNs", stray: "stray packets"};
const SYMPTOMS = {
  unanswered_handshakes: "leaves handshakes unanswered", slow_answers: "answers slowly",
  errors: "answers with errors", unanswered_stray: "leaves packets unanswered",
};

