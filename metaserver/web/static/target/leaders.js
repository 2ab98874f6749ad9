// The 3D view of a target's page: the best of each large cluster, the leaders, the ticked models, or an interface's poses on one receptor.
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
  // Most new models change only the legend, and cartoons are slow to build.
  const content = [colours, ...structures.map(({ text }) => text)].join();
  if (element.superposed !== content) drawStructures(element, structures, (index) => colours[index]);
  element.superposed = content;
  // Without the figure, a model that hides behind its twin would seem to be missing.
  const legend = structures.map(({ model, short_name, gdt_ts, best_of }, index) => {
    const cluster = best_of ? `Cluster ${best_of.cluster}, ${countOf(best_of.size, "model")}: ` : "";
    return legendItem(cluster + short_name + (index ? `, GDT_TS ${gdt_ts.toFixed(2)} to the first` : ""), seriesName(index), model);
  });
  const title = areTicked ? "Ticked models superposed" : structures[0].best_of ? `Leaders of ${structures.length} clusters` : "Leaders superposed";
  return { title, legend };
}

function drawPoses(element, structures, areTicked) {
  const [colours, grey, { receptor }] = [coloursOf(structures), hex("receptor"), structures[0].pose];
  element.superposed = null;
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
