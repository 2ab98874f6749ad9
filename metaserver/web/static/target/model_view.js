// One model in 3D: its colours, its interface residues, a selection and the cursor.
"use strict";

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
    this.viewer.removeAllShapes();
    this.viewer.setHoverDuration(30);
    this.viewer.setHoverable({}, true, (atom) => onPoint(this.rowOf(atom)), () => {});
    this.viewer.setClickable({}, true, (atom) => onPoint(this.rowOf(atom)));
  }

  // Residues outside the `selected` spans, or outside the part that is ranked on, are grey.
  // `domainSeries` has each domain's colour, as the key shows it.
  paint({ colouring, domainSeries, marksInterface, selected }) {
    const bands = [0, 1, 2, 3, 4].map((band) => hex(`band-${band}`));
    const chains = new Map(this.chains.map((chain, index) => [chain, hex(seriesName(index))]));
    const domains = domainSeries.map(hex);
    const grey = hex("receptor");
    const colourOf = {
      lddt: ({ band }) => bands[band],
      chain: ({ chain }) => chains.get(chain),
      domain: ({ domain }) => domains[domain - 1] ?? grey,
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
}
