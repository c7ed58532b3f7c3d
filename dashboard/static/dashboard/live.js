// Keeps #live up to date. The stream sends the page, or a hint to fetch it. The page also polls,
// because the stream may miss a change. A hidden tab does neither. A tab without a stream polls often.

import { guard } from "./guard.js";
import { patch } from "./patch.js";
import { claimSlot, giveUpSlot, hasSlot, onSlotChange } from "./stream_slots.js";

const POLL = 15_000;
const RETRY = 2_000;
const SILENCE = 25_000; // the server sends an event about every ten seconds

const live = document.getElementById("live");
let address = live.dataset.url;
const source = new URL(live.dataset.stream, location);
let stream, reconnect, poll;
let fetching = false;
let again = false;
let shownAt = performance.now();
let streamLost = false;
let fetchFault = null;

function showConnection() {
  const fault = fetchFault ?? (streamLost ? "offline" : null);
  for (const id of ["offline", "signed-out"]) document.getElementById(id).hidden = id !== fault;
}

async function refresh() {
  if (document.hidden) return;
  if (fetching) {
    again = true;
    return;
  }
  fetching = true;
  clearTimeout(poll);
  fetchFault = await load().catch(() => "offline");
  fetching = false;
  showConnection();
  poll = setTimeout(refresh, again ? 0 : fetchFault === "offline" || !hasSlot() ? RETRY : POLL);
  again = false;
}

async function load() {
  const began = performance.now();
  const response = await fetch(address, {
    headers: { "HX-Request": "true" },
    cache: "no-store",
    signal: AbortSignal.timeout(POLL),
  });
  if ([401, 403, 404].includes(response.status)) return "signed-out";
  if (!response.ok) return "offline";
  const text = await response.text();
  // What the stream brought meanwhile may be newer. If it is older, the stream will bring more.
  if (shownAt <= began) show(text);
  return null;
}

function show(text) {
  const page = new DOMParser().parseFromString(text, "text/html");
  patch(live, page.getElementById("live"));
  patch(document.getElementById("silence"), page.getElementById("silence"));
  guard();
  document.dispatchEvent(new Event("live:shown"));
  document.title = page.title;
  shownAt = performance.now();
}

function connect() {
  disconnect();
  if (document.hidden) return;
  if (!hasSlot()) {
    streamLost = false;
    refresh();
    return;
  }
  stream = new EventSource(source);
  reconnect = setTimeout(lost, SILENCE);
  stream.onerror = lost;
  stream.onmessage = ({ data }) => {
    heard();
    if (data === "changed") refresh();
  };
  stream.addEventListener("page", ({ data }) => {
    heard();
    show(JSON.parse(data));
    fetchFault = null;
    showConnection();
    clearTimeout(poll);
    poll = setTimeout(refresh, POLL);
  });
}

function heard() {
  clearTimeout(reconnect);
  reconnect = setTimeout(lost, SILENCE);
  streamLost = false;
}

function disconnect() {
  clearTimeout(reconnect);
  stream?.close();
}

function lost() {
  disconnect();
  streamLost = true;
  reconnect = setTimeout(connect, fetchFault === "signed-out" ? POLL : RETRY);
  refresh();
}

// From the server's count of seconds, since this device's clock may be wrong.
function tick() {
  for (const timer of live.querySelectorAll("[data-seconds]")) {
    const passed = ((performance.now() - shownAt) / 1000) * ("rising" in timer.dataset ? -1 : 1);
    const left = Math.max(0, Math.round(timer.dataset.seconds - passed));
    const parts = [[Math.floor(left / 3600), "h"], [Math.floor(left / 60) % 60, "m"], [left % 60, "s"]];
    timer.textContent = parts.filter(([count]) => count).flat().join("") || "0s";
  }
}

// Filters apply as they are typed, and the address keeps them.
const filters = document.querySelector("[data-filters]");
let typing;

function applyFilters() {
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value)).toString();
  address = location.pathname + (query && `?${query}`);
  history.replaceState(null, "", address);
  if (source.searchParams.has("home")) {
    source.searchParams.set("home", query);
    connect();
  }
  refresh();
}

filters?.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilters, 150);
});
filters?.addEventListener("submit", (event) => {
  event.preventDefault();
  applyFilters();
});

// A refused action answers at its own address, where reloading would send it again.
if (document.getElementById("refusal")) history.replaceState(null, "", address);

function followVisibility() {
  if (document.hidden) giveUpSlot();
  else claimSlot();
  connect();
}

document.addEventListener("visibilitychange", followVisibility);
addEventListener("focus", () => hasSlot() || followVisibility());
document.addEventListener("close", refresh, true); // a dialog keeps what it asked about while open
addEventListener("online", connect);
addEventListener("offline", lost);
addEventListener("pagehide", () => {
  giveUpSlot();
  disconnect();
});
addEventListener("pageshow", (event) => event.persisted && followVisibility());
onSlotChange(connect);
setInterval(tick, 1000);
followVisibility();
