// One cursor and one selection for everything that runs along the residues: plot, alignment and PAE.
// They are gradients in the root's style, which every element of class "along" shows, so live updates keep them.
"use strict";

function gradientOver(spans, count, colourName, direction) {
  const stops = spans.map(([start, stop]) => {
    const [from, to] = [start, stop].map((row) => `${(100 * row) / count}%`);
    return `transparent calc(${from} - .5px), var(--${colourName}) 0 calc(${to} + .5px), transparent 0`;
  });
  return stops.length ? `linear-gradient(${direction}, ${stops.join()})` : "none";
}

// `spans` are [start, stop) rows across; `spansDown` are those down the PAE plot.
function markResidues(kind, count, spans, spansDown = spans) {
  const { style } = document.documentElement;
  style.setProperty(`--${kind}-across`, gradientOver(spans, count, kind, "to right"));
  style.setProperty(`--${kind}-down`, gradientOver(spansDown, count, kind, "to bottom"));
}

function scrollAlignmentTo(row, count) {
  const letters = document.querySelector("#alignment .along");
  if (!letters) return;
  const frame = letters.closest(".scroll");
  const [{ left, width }, box] = [letters.getBoundingClientRect(), frame.getBoundingClientRect()];
  const x = left + (width * (row + 0.5)) / count;
  const firstVisible = frame.querySelector("th").getBoundingClientRect().right;
  if (x < firstVisible + 10 || x > box.right - 10) frame.scrollLeft += x - (firstVisible + box.right) / 2;
}
