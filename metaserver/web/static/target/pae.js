// The PAE plot, from a PaePlot of views/pae.py. It builds on drawing.js.
"use strict";

const PAE_STEPS_PER_ANGSTROM = 4, PAE_BLANK = 255, WORST_PAE = 30;

// Returns the cells' bytes.
function paintPae(canvas, { cells, labels, step, chains }, pixels) {
  const values = Uint8Array.from(atob(cells), (letter) => letter.charCodeAt(0));
  const [size, shades] = [labels.length, heatShades()];
  const image = new ImageData(size, size);
  values.forEach((value, cell) => {
    const share = Math.max(0, 1 - value / PAE_STEPS_PER_ANGSTROM / WORST_PAE);
    if (value !== PAE_BLANK) image.data.set([...shades[Math.round(100 * share)], 255], 4 * cell);
  });
  const source = make("canvas", { width: size, height: size });
  source.getContext("2d").putImageData(image, 0, 0);
  canvas.width = canvas.height = pixels;
  const pen = canvas.getContext("2d");
  pen.imageSmoothingEnabled = size > pixels;
  pen.drawImage(source, 0, 0, pixels, pixels);
  pen.fillStyle = `rgb(${colour("muted")})`;
  let residues = 0;
  for (const [, length] of chains.slice(0, -1)) {
    const at = Math.round(((residues += length) / step / size) * pixels);
    pen.fillRect(at - 1, 0, 2, pixels);
    pen.fillRect(0, at - 1, pixels, 2);
  }
  return values;
}

// Fills the figure of parts/pae.html. Without a plot, it says that there is none.
function drawPae(figure, plot) {
  const [frame, numbers, empty, caption] = figure.children;
  frame.hidden = numbers.hidden = caption.hidden = !plot;
  empty.hidden = Boolean(plot);
  if (!plot) return;
  const [canvas, readout] = [frame.querySelector("canvas"), caption.querySelector(".pae-readout")];
  const [values, size] = [paintPae(canvas, plot, 900), plot.labels.length];
  for (const axis of frame.querySelectorAll(".pae-chains")) {
    const bar = ([name, length], index) =>
      make("span", { className: seriesName(index), style: `flex-grow: ${length}` }, make("b", {}, name));
    axis.replaceChildren(...plot.chains.map(bar));
  }
  numbers.replaceChildren(...plot.ticks.map(([place, label]) => make("span", { style: `left: ${place}%` }, label)));
  const parts = plot.chains.length > 1 ? "chains" : "stretches";
  const explain = () => (readout.textContent = `A low error between two ${parts} means that the predictor is sure of their pose.`);
  canvas.onpointermove = (event) => {
    const [row, column] = [slotAt(event, canvas, size, "y"), slotAt(event, canvas, size)];
    const value = values[row * size + column];
    const error = value === PAE_BLANK ? "Not modelled" : `${(value / PAE_STEPS_PER_ANGSTROM).toFixed(1)} Å`;
    readout.textContent = `${error} at ${plot.labels[column]}, when superposed on ${plot.labels[row]}`;
  };
  canvas.onpointerleave = explain;
  explain();
}
