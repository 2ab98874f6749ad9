// A model's page. One cursor and one selection link its plot, alignment, PAE and 3D view.
"use strict";

const structure = document.getElementById("structure");
const slider = document.getElementById("residue");
let residues = [], view, selectedName;

function describe({ label, lddt, confidence, agreement, partners, domain }) {
  return [
    label,
    lddt !== null && `expected lDDT ${(100 * lddt).toFixed(0)}`,
    confidence !== null && `own confidence ${confidence.toFixed(0)}`,
    agreement !== null && `agreement ${agreement.toFixed(0)}`,
    domain && `domain ${domain}`,
    partners.length && `touches ${partners.join(", ")}`,
  ].filter(Boolean).join(" · ");
}

// In the PAE plot, `other` is the residue that the model is superposed on.
function pointAt(row, other = row, movesAlignment = true) {
  if (!residues[row]) return;
  slider.value = row;
  slider.ariaValueText = describe(residues[row]);
  document.querySelectorAll(".residue-readout").forEach((readout) => (readout.textContent = slider.ariaValueText));
  markResidues("cursor", residues.length, [[row, row + 1]], [[other, other + 1]]);
  if (movesAlignment) scrollAlignmentTo(row, residues.length);
  view?.pointAt([row, other]);
}

function showSelection() {
  const buttons = [...document.querySelectorAll("[data-selects]")];
  buttons.forEach((button) => (button.ariaPressed = String(button.dataset.selects === selectedName)));
  const selected = JSON.parse(buttons.find((button) => button.ariaPressed === "true")?.dataset.spans ?? "[]");
  markResidues("selection", residues.length, selected);
  const colouring = document.getElementById("colouring").value;
  document.querySelectorAll("[data-key-of]").forEach((key) => (key.hidden = key.dataset.keyOf !== colouring));
  const domainSeries = [...document.querySelectorAll("[data-key-of=domain] .swatch")].map(({ classList }) => classList[1]);
  view?.paint({ colouring, domainSeries, selected, marksInterface: document.getElementById("marks-interface")?.checked });
  return selected;
}

function onPointer(event) {
  const along = event.target.closest(".along, #pae canvas");
  if (!along) return;
  const rowAt = (axis) => slotAt(event, along, residues.length, axis);
  pointAt(rowAt("x"), along.closest("#pae") ? rowAt("y") : undefined, !along.closest("#alignment"));
  if (event.type === "click" && along.closest("#plot")) slider.focus({ preventScroll: true });
}

keepDrawn(structure, () => sourceOf(structure), (details) => {
  residues = details.residues;
  view = new ModelView(structure, details, pointAt);
  showSelection();
});

document.addEventListener("pointermove", onPointer);
document.addEventListener("click", onPointer);
slider.addEventListener("input", () => pointAt(slider.valueAsNumber));
document.getElementById("view-options").addEventListener("change", showSelection);
document.addEventListener("refreshed", showSelection);
document.addEventListener("click", ({ target }) => {
  const name = target.closest("[data-selects]")?.dataset.selects;
  if (!name) return;
  selectedName = name === selectedName ? undefined : name;
  const [first] = showSelection();
  if (first) scrollAlignmentTo(first[0], residues.length);
});
