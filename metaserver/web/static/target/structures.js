// Models in 3D.
"use strict";

const SHORT_CHAIN = 20; // residues

// Each is coloured by a function of its index and of an atom. The reader's view is kept.
// `chainsOf(index)` names the chains to show of a model; by default all are shown.
function drawStructures(element, structures, colourOf, chainsOf = () => undefined) {
  const hasWebGl = element.viewer || document.createElement("canvas").getContext("webgl");
  if (!hasWebGl) throw new Error("this browser has no WebGL");
  const viewer = (element.viewer ??= $3Dmol.createViewer(element, { antialias: true }));
  viewer.setBackgroundColor(hex("card"));
  viewer.removeAllModels();
  structures.forEach(({ text, format }, index) => {
    const model = viewer.addModel(text, format);
    const chain = chainsOf(index);
    if (chain) model.removeAtoms(model.selectedAtoms({ not: { chain } }));
    styleModel(model, (atom) => colourOf(index, atom), structures.length > 1);
  });
  labelChains(viewer);
  // Other poses and clusters may lie far from the first model.
  const framesAll = Boolean(chainsOf(0) || structures[0].best_of);
  const frame = `${framesAll} ${chainsOf(0)} ${structures[0].text.slice(0, 200)}`;
  if (element.frame !== frame) viewer.zoomTo(framesAll ? {} : { model: 0 }).zoom(0.94 * Math.min(1, element.clientWidth / element.clientHeight));
  element.frame = frame;
  viewer.render();
  return viewer;
}

// The first model's, if it has several.
function labelChains(viewer) {
  viewer.removeAllLabels();
  const byChain = Object.entries(Object.groupBy(viewer.selectedAtoms({ model: 0, hetflag: false }), ({ chain }) => chain));
  const style = { fontSize: 15, fontColor: hex("text"), backgroundColor: hex("card"), backgroundOpacity: 0.8, alignment: "center" };
  for (const [chain, atoms] of byChain.length > 1 ? byChain : []) {
    const mean = (axis) => atoms.reduce((sum, atom) => sum + atom[axis], 0) / atoms.length;
    // A label on a peptide would hide it.
    const isShort = new Set(atoms.map(({ resi }) => resi)).size < SHORT_CHAIN;
    const [position, screenOffset] = [{ x: mean("x"), y: mean("y"), z: mean("z") }, { x: 0, y: isShort ? 30 : 0 }];
    viewer.addLabel(chain, { ...style, position, screenOffset }, undefined, true);
  }
}

function styleModel(model, colorfunc, isOneOfSeveral) {
  const has = (atom) => model.selectedAtoms({ atom, hetflag: false }).length > 0;
  const style = has("O") || !has("CA") ? { arrows: true } : { style: "trace" };
  model.setStyle({ hetflag: false }, { cartoon: { ...style, colorfunc } });
  // A cartoon of nucleotides runs through their phosphates.
  if (!has("P")) model.setStyle({ atom: "C3'", hetflag: false }, { sphere: { radius: 1.5, colorfunc } });
  // Ligands are not scored, so they take a colour only to tell superposed models apart.
  const tint = isOneOfSeveral ? { colorfunc } : {};
  model.setStyle({ hetflag: true }, { stick: { radius: 0.25, ...tint } });
  model.setStyle({ hetflag: true, bonds: 0 }, { sphere: { radius: 1, ...tint } });
}

function legendItem(text, colourClass, title = "") {
  return make("li", { title }, make("span", { className: `swatch ${colourClass}` }), text);
}
