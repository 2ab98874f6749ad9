// A model's page: the cursor that links its 3D view to the plot.
"use strict";

function showModel(element) {
  const slider = document.getElementById("residue");
  let details, viewer, representatives, marker;

  function pointAt(row) {
    if (!details || row === undefined) return;
    const { label, lddt, agreement, confidence } = details.residues[row];
    const facts = [
      lddt === null ? null : `expected lDDT ${(100 * lddt).toFixed(0)}`,
      confidence === null ? null : `own confidence ${confidence.toFixed(0)}`,
      agreement === null ? null : `agreement ${agreement.toFixed(0)}`,
    ];
    const text = [label, ...facts.filter(Boolean)].join(" · ");
    slider.value = row;
    slider.ariaValueText = document.getElementById("residue-readout").textContent = text;
    const plot = document.getElementById("residue-plot");
    plot.style.setProperty("--cursor", `${(100 * (row + 0.5)) / details.residues.length}%`);
    if (!viewer) return;
    if (marker) viewer.removeShape(marker);
    const atom = representatives.get(row);
    marker = atom && viewer.addSphere({ center: { x: atom.x, y: atom.y, z: atom.z }, radius: 1.7, color: hex("series-4") });
    viewer.render();
  }

  keepDrawn(element, () => sourceOf(element), (content) => {
    details = content;
    const rows = new Map(details.residues.map(({ chain, position }, row) => [`${chain} ${position}`, row]));
    const rowOf = (atom) => rows.get(`${atom.chain} ${atom.resi}`);
    const colours = [0, 1, 2, 3, 4].map((band) => hex(`band-${band}`));
    viewer = drawStructures(element, [details.backbone], (_, atom) => colours[details.residues[rowOf(atom)]?.band ?? 0]);
    representatives = new Map(viewer.selectedAtoms({ atom: ["CA", "C3'"] }).map((atom) => [rowOf(atom), atom]));
    viewer.setHoverDuration(30);
    viewer.setHoverable({}, true, (atom) => pointAt(rowOf(atom)), () => {});
    viewer.setClickable({}, true, (atom) => pointAt(rowOf(atom)));
    viewer.render();
  });
  slider.addEventListener("input", () => pointAt(slider.valueAsNumber));
  slider.addEventListener("pointermove", ({ offsetX }) => {
    const row = Math.floor((offsetX / slider.clientWidth) * (Number(slider.max) + 1));
    pointAt(Math.max(0, Math.min(row, slider.max)));
  });
}

showModel(document.getElementById("structure"));
