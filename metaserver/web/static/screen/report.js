// A screen's report: the filter of its table, and the pictures of its leading targets.
"use strict";

const rankedRows = [...document.querySelector(".ranking").tBodies[0].rows];

function filterRows() {
  const words = document.getElementById("filter").value.toLowerCase().split(/\s+/);
  const least = Number(document.getElementById("least")?.value ?? 0);
  for (const row of rankedRows) {
    const text = row.dataset.text.toLowerCase();
    row.hidden = Number(row.dataset.probability) < least || !words.every((word) => text.includes(word));
  }
  const shown = rankedRows.filter((row) => !row.hidden).length;
  const all = countOf(rankedRows.length, "target");
  document.getElementById("shown").textContent = shown < rankedRows.length ? `${shown} of ${all}` : all;
}

function showLeadingTargets(element) {
  const buttons = [...document.querySelectorAll("[data-leader]")];
  let pictures, chosen = 0;

  function show() {
    const { backbone, chains, pae } = pictures[chosen];
    buttons.forEach((button, index) => (button.ariaPressed = index === chosen));
    document.querySelectorAll("[data-about]").forEach((about, index) => (about.hidden = index !== chosen));
    const label = ([name, length], index) => legendItem(`${name}: ${countOf(length, "residue")}`, seriesName(index));
    document.getElementById("chains").replaceChildren(...chains.map(label));
    drawPae(document.getElementById("pae"), pae);
    const colours = new Map(chains.map(([name], index) => [name, hex(seriesName(index))]));
    drawStructures(element, [backbone], (_, atom) => colours.get(atom.chain));
  }

  keepDrawn(element, () => sourceOf(element), (content) => {
    pictures = content;
    pictures.forEach(({ pae }, index) => pae && paintPae(buttons[index].querySelector("canvas"), pae, 200));
    show();
  });
  document.addEventListener("click", ({ target }) => {
    const control = target.closest("[data-leader], [data-shows]");
    if (!control || !pictures) return;
    chosen = Number(control.dataset.leader ?? control.dataset.shows);
    show();
  });
}

const filters = document.getElementById("filters");
filters.addEventListener("input", filterRows);
filters.addEventListener("submit", (event) => event.preventDefault());
// A cell of the grid leads to its row, which a filter may hide.
document.getElementById("grid")?.addEventListener("click", () => (filters.reset(), filterRows()));
if (document.getElementById("structure")) showLeadingTargets(document.getElementById("structure"));
