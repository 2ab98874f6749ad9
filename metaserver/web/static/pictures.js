// The pictures that need a script: models in 3D, the heat map, and the cursor that links 3D to plot.
// Each reads the address in its element's data-source, which in a report is a data: URL.
"use strict";

const MOST_SUPERPOSED = 6;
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

// Calls `draw` with the JSON at `source()`, and again whenever the address or the colour scheme changes.
function keepDrawn(element, source, draw) {
  let shown, content, isBusy;
  async function update() {
    const address = source();
    if (isBusy || !address || address === shown) return;
    isBusy = true;
    try {
      const reply = await fetch(address);
      const answer = await reply.json();
      if (!reply.ok) throw new Error(answer.error);
      shown = address;
      draw((content = answer));
      element.dataset.state = "drawn";
    } catch ({ message }) {
      element.dataset.state = "failed";
      element.dataset.message = `Can't be drawn: ${message}`;
    }
    isBusy = false;
    if (source() !== address) update();
  }
  darkScheme.addEventListener("change", () => content && draw(content));
  document.addEventListener("refreshed", update);
  update();
  return update;
}

function sourceOf(element) {
  return document.getElementById(`${element.id}-source`)?.dataset.source;
}

// Draws structures, each coloured by a function of its index and of an atom. The reader's view is kept.
function drawStructures(element, structures, colourOf) {
  const hasWebGl = element.viewer || document.createElement("canvas").getContext("webgl");
  if (!hasWebGl) throw new Error("this browser has no WebGL");
  const viewer = (element.viewer ??= $3Dmol.createViewer(element, { antialias: true }));
  viewer.setBackgroundColor(hex("card"));
  viewer.removeAllModels();
  structures.forEach(({ text, format }, index) => {
    const model = viewer.addModel(text, format);
    const has = (atom) => model.selectedAtoms({ atom, hetflag: false }).length > 0;
    const colorfunc = (atom) => colourOf(index, atom);
    const style = has("O") || !has("CA") ? { arrows: true } : { style: "trace" };
    model.setStyle({ hetflag: false }, { cartoon: { ...style, colorfunc } });
    // A cartoon of nucleotides runs through their phosphates.
    if (!has("P")) model.setStyle({ atom: "C3'", hetflag: false }, { sphere: { radius: 1.5, colorfunc } });
    // Ligands are not scored, so they take a colour only to tell superposed models apart.
    const tint = structures.length > 1 ? { colorfunc } : {};
    model.setStyle({ hetflag: true }, { stick: { radius: 0.25, ...tint } });
    model.setStyle({ hetflag: true, bonds: 0 }, { sphere: { radius: 1, ...tint } });
  });
  if (element.frame !== structures[0].number) viewer.zoomTo({ model: 0 });
  element.frame = structures[0].number;
  viewer.render();
  return viewer;
}

function legendItem(text, series) {
  const item = document.createElement("li");
  item.append(Object.assign(document.createElement("span"), { className: `swatch series-${series}` }), text);
  return item;
}

function showLeaders(element) {
  const ticked = new Set();
  const source = () => {
    if (!ticked.size || !sourceOf(element)) return sourceOf(element);
    const url = new URL(sourceOf(element), location);
    url.searchParams.set("numbers", [...ticked].join());
    return url.href;
  };
  const update = keepDrawn(element, source, (structures) => {
    const colours = structures.map((_, index) => hex(`series-${index + 1}`));
    drawStructures(element, structures, (index) => colours[index]);
    // Without the figure, a model that hides behind its twin would seem to be missing.
    const label = ({ model, gdt_ts }, index) => (index ? `${model}: GDT_TS ${gdt_ts.toFixed(2)} to the first` : model);
    const items = structures.map((structure, index) => legendItem(label(structure, index), index + 1));
    document.getElementById("leaders-legend").replaceChildren(...items);
  });
  const showTicks = () => {
    document.querySelectorAll("[data-superpose]").forEach((box) => (box.checked = ticked.has(box.value)));
  };
  document.addEventListener("refreshed", showTicks);
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("[data-superpose]")) return;
    if (target.checked) ticked.add(target.value);
    else ticked.delete(target.value);
    if (ticked.size > MOST_SUPERPOSED) ticked.delete([...ticked][0]);
    showTicks();
    update();
  });
}

function showHeatMap(element) {
  const canvas = element.querySelector("canvas");
  const readout = document.getElementById("heat-readout");
  const caption = readout.textContent;
  keepDrawn(element, () => sourceOf(element), ({ models, clusters, values }) => {
    const size = models.length;
    const cell = Math.ceil(800 / size);
    const stops = [1, 2, 3, 4, 5].map((step) => colour(`heat-${step}`));
    const shades = Array.from({ length: 101 }, (_, percent) => {
      const below = Math.min(Math.floor(percent / 25), 3);
      const mix = (low, channel) => low + (stops[below + 1][channel] - low) * (percent / 25 - below);
      return `rgb(${stops[below].map(mix)})`;
    });
    canvas.width = canvas.height = size * cell;
    const pen = canvas.getContext("2d");
    values.forEach((row, y) => row.forEach((value, x) => {
      pen.fillStyle = shades[Math.round(100 * value)];
      pen.fillRect(x * cell, y * cell, cell, cell);
    }));
    pen.strokeStyle = `rgb(${colour("series-2")})`;
    pen.lineWidth = canvas.width / 260;
    for (const cluster of new Set(clusters)) {
      const first = clusters.indexOf(cluster);
      const count = clusters.lastIndexOf(cluster) + 1 - first;
      if (count > Math.max(1, size / 50)) pen.strokeRect(first * cell, first * cell, count * cell, count * cell);
    }
    canvas.onpointermove = ({ offsetX, offsetY }) => {
      const at = (offset) => Math.max(0, Math.min(size - 1, Math.floor((offset / canvas.clientWidth) * size)));
      const [x, y] = [at(offsetX), at(offsetY)];
      readout.textContent = `${values[y][x].toFixed(2)} between ${models[y]} and ${models[x]}`;
    };
    canvas.onpointerleave = () => (readout.textContent = caption);
  });
}

function showModel(element) {
  const slider = document.getElementById("residue");
  let details, viewer, representatives, marker;

  function pointAt(row) {
    if (!details || row === undefined) return;
    const { label, agreement, error, confidence } = details.residues[row];
    const facts = [
      agreement === null ? null : `agreement ${agreement.toFixed(0)}, about ${error.toFixed(1)} Å off`,
      confidence === null ? null : `own confidence ${confidence.toFixed(0)}`,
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

for (const [id, start] of Object.entries({ leaders: showLeaders, heat: showHeatMap, structure: showModel })) {
  const element = document.getElementById(id);
  if (element) start(element);
}
