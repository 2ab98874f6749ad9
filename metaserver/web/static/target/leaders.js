// The 3D view of a target's page: the leaders, the ticked models, or an interface's poses on one receptor.
"use strict";

function showLeaders(element) {
  const ticked = () => window.tickedNumbers?.() ?? [];
  const source = () => {
    if (!ticked().length || !sourceOf(element)) return sourceOf(element);
    return `${sourceOf(element)}&numbers=${ticked().join()}`;
  };
  const update = keepDrawn(element, source, (structures) => {
    const hasPoses = Boolean(structures[0].pose);
    const { title, legend } = (hasPoses ? drawPoses : drawSuperposed)(element, structures, ticked().length > 0);
    document.getElementById("leaders-title").textContent = title;
    document.getElementById("leaders-legend").replaceChildren(...legend);
    return structures.length >= ticked().length;
  });
  document.addEventListener("ticked", update);
}

function coloursOf(structures) {
  return structures.map((_, index) => hex(seriesName(index)));
}

function drawSuperposed(element, structures, areTicked) {
  const colours = coloursOf(structures);
  drawStructures(element, structures, (index) => colours[index]);
  // Without the figure, a model that hides behind its twin would seem to be missing.
  const legend = structures.map(({ model, short_name, gdt_ts }, index) =>
    legendItem(short_name + (index ? `: GDT_TS ${gdt_ts.toFixed(2)} to the first` : ""), seriesName(index), model),
  );
  return { title: areTicked ? "Ticked models superposed" : "Leaders superposed", legend };
}

function drawPoses(element, structures, areTicked) {
  const [colours, grey, { receptor }] = [coloursOf(structures), hex("receptor"), structures[0].pose];
  drawStructures(
    element,
    structures,
    (index, atom) => (index === 0 && receptor.includes(atom.chain) ? grey : colours[index]),
    (index) => [...(index ? [] : receptor), ...structures[index].pose.ligand],
  );
  const label = ({ short_name, pose: { cluster } }) => {
    if (!cluster) return short_name;
    return areTicked ? `${short_name}: pose ${cluster.cluster}` : `Pose ${cluster.cluster}, ${countOf(cluster.size, "model")}: ${short_name}`;
  };
  const legend = [
    legendItem(`Receptor: ${receptor.join()}`, "receptor"),
    ...structures.map((structure, index) => legendItem(label(structure), seriesName(index), structure.model)),
  ];
  const { poses } = structures[0].pose;
  const title = areTicked ? "Poses of the ticked models" : poses > structures.length ? `${structures.length} of ${poses} poses` : "Poses";
  return { title, legend };
}

showLeaders(document.getElementById("leaders"));
