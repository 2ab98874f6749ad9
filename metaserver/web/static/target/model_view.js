// One model in 3D: its colours, its interface residues, a selection and the cursor.
"use strict";

const SERIES = 6;

class ModelView {
  #markers = [];

  // `onPoint` gets the row of the residue under the pointer.
  constructor(element, { backbone, residues }, onPoint) {
    const rows = new Map(residues.map(({ chain, position }, row) => [`${chain} ${position}`, row]));
    this.residues = residues;
    this.chains = [...new Set(residues.map(({ chain }) => chain))];
    this.rowOf = (atom) => (atom.hetflag ? undefined : rows.get(`${atom.chain} ${atom.resi}`));
    this.viewer = drawStructures(element, [backbone], () => 0);
    const atoms = this.viewer.selectedAtoms({ atom: ["CA", "C3'"], hetflag: false });
    this.atoms = new Map(atoms.map((atom) => [this.rowOf(atom), atom]));
    this.#labelChains(Object.groupBy(atoms, ({ chain }) => chain));
    this.viewer.setHoverDuration(30);
    this.viewer.setHoverable({}, true, (atom) => onPoint(this.rowOf(atom)), () => {});
    this.viewer.setClickable({}, true, (atom) => onPoint(this.rowOf(atom)));
  }

  // Residues outside the `selected` spans, or outside the part that is ranked on, are grey.
  paint({ colouring, marksInterface, selected }) {
    const [bands, series] = [[0, 1, 2, 3, 4].map((band) => hex(`band-${band}`)), []];
    for (let number = 1; number <= SERIES; number++) series.push(hex(`series-${number}`));
    const grey = hex("receptor");
    const colourOf = {
      lddt: ({ band }) => bands[band],
      chain: ({ chain }) => series[this.chains.indexOf(chain) % SERIES],
      domain: ({ domain }) => (domain ? series[(domain - 1) % SERIES] : grey),
    }[colouring];
    const isLit = (row) => row !== undefined && (!selected.length || selected.some(([start, stop]) => start <= row && row < stop));
    const colorfunc = (atom) => (isLit(this.rowOf(atom)) ? colourOf(this.residues[this.rowOf(atom)]) : grey);
    const model = this.viewer.getModel();
    styleModel(model, colorfunc, false);
    const touches = (row) => isLit(row) && this.residues[row].partners.length > 0;
    const predicate = (atom) => this.atoms.get(this.rowOf(atom)) === atom && touches(this.rowOf(atom));
    if (marksInterface) model.setStyle({ predicate }, { sphere: { radius: 1.3, colorfunc } }, true);
    this.viewer.render();
  }

  pointAt(rows) {
    this.#markers.forEach((marker) => this.viewer.removeShape(marker));
    const atoms = [...new Set(rows)].map((row) => this.atoms.get(row)).filter(Boolean);
    this.#markers = atoms.map(({ x, y, z }) => this.viewer.addSphere({ center: { x, y, z }, radius: 2, color: hex("series-4") }));
    this.viewer.render();
  }

  #labelChains(byChain) {
    this.viewer.removeAllLabels();
    this.viewer.removeAllShapes();
    if (Object.keys(byChain).length < 2) return;
    const style = { fontSize: 15, fontColor: hex("text"), backgroundColor: hex("card"), backgroundOpacity: 0.8, alignment: "center" };
    for (const [chain, atoms] of Object.entries(byChain)) {
      const mean = (axis) => atoms.reduce((sum, atom) => sum + atom[axis], 0) / atoms.length;
      this.viewer.addLabel(chain, { ...style, position: { x: mean("x"), y: mean("y"), z: mean("z") } }, undefined, true);
    }
  }
}
