// What the pictures share. Each reads the address in a data-source, which in a report is a data: URL.
"use strict";

const SERIES = 6; // colours in the stylesheet
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

// A colour of the stylesheet as [red, green, blue], in the present scheme.
function colour(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const channels = getComputedStyle(probe).color.match(/\d+/g).slice(0, 3).map(Number);
  probe.remove();
  return channels;
}

function hex(name) {
  return colour(name).reduce((value, channel) => value * 256 + channel, 0);
}

function seriesName(index) {
  return `series-${(index % SERIES) + 1}`;
}

// The heat colours as [red, green, blue], for each percent.
function heatShades() {
  const stops = [1, 2, 3, 4, 5].map((step) => colour(`heat-${step}`));
  return Array.from({ length: 101 }, (_, percent) => {
    const below = Math.min(Math.floor(percent / 25), 3);
    return stops[below].map((low, channel) => low + (stops[below + 1][channel] - low) * (percent / 25 - below));
  });
}

function countOf(amount, noun) {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

// Which of `count` equal slots along an element the pointer is in.
function slotAt(event, element, count, axis = "x") {
  const box = element.getBoundingClientRect();
  const share = axis === "x" ? (event.clientX - box.left) / box.width : (event.clientY - box.top) / box.height;
  return Math.max(0, Math.min(count - 1, Math.floor(share * count)));
}

function sourceOf(element) {
  return document.getElementById(`${element.id}-source`)?.dataset.source;
}

// Calls `draw` with the JSON at `source()`, and again whenever the address or the colour scheme changes.
// If `draw` returns false, what came was incomplete, and is asked for again when the page changes.
function keepDrawn(element, source, draw) {
  let shown, content, isBusy, isOverdue;
  async function update() {
    const address = source();
    if (isBusy) return void (isOverdue = true);
    if (!address || address === shown) return;
    [isBusy, isOverdue, element.ariaBusy] = [true, false, "true"];
    try {
      const reply = await fetch(address);
      const answer = await reply.json();
      if (!reply.ok) throw new Error(answer.error);
      shown = draw((content = answer)) === false ? null : address;
      element.dataset.state = "drawn";
    } catch ({ message }) {
      shown = null;
      element.dataset.state = "failed";
      element.dataset.message = `Can't be drawn: ${message}`;
    }
    [isBusy, element.ariaBusy] = [false, null];
    if (isOverdue) update();
  }
  darkScheme.addEventListener("change", () => content && draw(content));
  document.addEventListener("refreshed", update);
  update();
  return update;
}
