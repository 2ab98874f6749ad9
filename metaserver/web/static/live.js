// Keeps a page current. The server renders it again, and only what differs is changed, so that
// scroll, focus, ticks and half-typed text stay as they are.
"use strict";

const RECONNECT_MS = 2000;
const LONGEST_SILENCE_MS = 40000; // the server speaks every 15 seconds

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  // What is being worked out again stays, faded, until its successor is ready, if both have the same subject.
  const isSameSubject = old.dataset.subject === fresh.dataset.subject;
  if (fresh.hasAttribute("data-pending") && isSameSubject) return old.setAttribute("data-pending", "");
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const unused = new Set(old.childNodes);
  const wanted = [...fresh.childNodes].map((child) => {
    for (const twin of unused) {
      if (twin.nodeName !== child.nodeName || twin.id !== child.id) continue;
      unused.delete(twin);
      morph(twin, child);
      return twin;
    }
    return child;
  });
  unused.forEach((child) => child.remove());
  wanted.forEach((child, index) => {
    if (old.childNodes[index] !== child) old.insertBefore(child, old.childNodes[index] ?? null);
  });
}

function parsePage(text) {
  return new DOMParser().parseFromString(text, "text/html");
}

function show(page) {
  const parts = document.querySelectorAll("[data-live], #holdups");
  if (![...parts].every((part) => page.getElementById(part.id))) return location.reload();
  const focused = document.activeElement;
  page.querySelectorAll("time").forEach(tellTime);
  parts.forEach((part) => morph(part, page.getElementById(part.id)));
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  document.body.dataset.revision = page.body.dataset.revision;
  document.dispatchEvent(new Event("refreshed"));
}

let fetching = null;
let missedRevision = null;

// With a revision, any rendering at least that new will do, which lets all viewers share one.
async function refresh(revision) {
  if (fetching && revision) return void (missedRevision = revision);
  fetching?.abort();
  const mine = (fetching = new AbortController());
  try {
    const headers = { Accept: "text/html", ...(revision && { "X-Revision": revision }) };
    const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(LONGEST_SILENCE_MS)]);
    const reply = await fetch(location.href, { headers, signal });
    if (reply.status === 401 || reply.status === 404) return location.reload();
    if (!reply.ok) throw new Error(reply.statusText);
    show(parsePage(await reply.text()));
    if (!stream) tellConnection(document.body.dataset.poll ? "Live" : "");
  } catch {
    if (!mine.signal.aborted) reconnectSoon();
  }
  if (fetching !== mine) return;
  const missed = missedRevision;
  fetching = missedRevision = null;
  if (missed) refresh(missed);
}

let stream = null;
let reconnecting = null;

function tellConnection(text, isLost = false) {
  const label = document.getElementById("connection");
  if (label.textContent !== text) label.textContent = text;
  label.classList.toggle("lost", isLost);
  document.getElementById("offline").hidden = !isLost;
}

function connect() {
  stream?.close();
  clearTimeout(reconnecting);
  // A browser allows six connections to a host, so tabs out of sight give theirs up.
  if (document.hidden || !document.body.dataset.events) return;
  stream = new EventSource(document.body.dataset.events);
  stream.onerror = reconnectSoon;
  stream.onmessage = ({ data }) => {
    const revision = String(JSON.parse(data).revision);
    tellConnection("Live");
    clearTimeout(reconnecting);
    reconnecting = setTimeout(reconnectSoon, LONGEST_SILENCE_MS);
    if (Number(revision) > Number(document.body.dataset.revision)) refresh(revision);
  };
}

function reconnectSoon() {
  tellConnection("Reconnecting…", true);
  stream?.close();
  clearTimeout(reconnecting);
  // Asking for the page also finds out whether the reader must sign in again.
  reconnecting = setTimeout(() => (connect(), refresh()), RECONNECT_MS);
}

function tellTime(element) {
  const seconds = Math.round((new Date(element.dateTime) - Date.now()) / 1000);
  const left = Math.abs(seconds);
  const [days, hours, minutes] = [left / 86400, (left / 3600) % 24, (left / 60) % 60].map(Math.floor);
  const span = days ? `${days} d ${hours} h` : hours ? `${hours} h ${minutes} min` : minutes ? `${minutes} min` : `${left} s`;
  const text = seconds > 0 ? `in ${span}` : `${span} ago`;
  if (element.textContent !== text) element.textContent = text;
}

function tellTimes() {
  document.querySelectorAll("time").forEach(tellTime);
}

tellTimes();
setInterval(tellTimes, 1000);
connect();
document.addEventListener("visibilitychange", connect);
if (document.body.dataset.poll) {
  tellConnection("Live");
  setInterval(() => document.hidden || fetching || refresh(), 1000 * document.body.dataset.poll);
}
