// The similarity of each pair of models, with its clusters boxed, labelled and listed.
"use strict";

const HEAT_SIDE = 840; // in the canvas's pixels, as is the margin for labels
const HEAT_MARGIN = 60;
const MOST_RANK_LABELS = 24;

function showHeatMap(element) {
  const canvas = element.querySelector("canvas");
  const readout = document.getElementById("heat-readout");
  keepDrawn(element, () => sourceOf(element), (map) => {
    const size = map.models.length;
    const isByPose = map.similarity === "pose";
    const noun = isByPose ? "Pose" : "Cluster";
    const nameOf = (index) => map.short_names[map.models[index]] ?? map.models[index];
    const caption = [
      size < map.total ? `The best ${size} of ${countOf(map.total, "model")}` : `All ${countOf(size, "model")}`,
      `, in ${countOf(map.groups.length, noun.toLowerCase())}, similar ones side by side. Boxes and the numbers above mark ${noun.toLowerCase()}s`,
      size <= MOST_RANK_LABELS ? ", and those at the left are ranks." : ".",
      window.setTicks ? " Click a cell to tick its pair." : "",
    ].join("");
    readout.textContent = caption;
    document.getElementById("heat-measure").textContent = isByPose ? "DockQ of poses" : "GDT_TS";
    paintHeatMap(canvas, map);
    listClusters(map, noun, nameOf);

    const pairAt = ({ offsetX, offsetY }) =>
      [offsetY, offsetX].map((offset) => {
        const share = ((offset / canvas.clientWidth) * canvas.width - HEAT_MARGIN) / HEAT_SIDE;
        return Math.max(0, Math.min(size - 1, Math.floor(share * size)));
      });
    canvas.onpointermove = (event) => {
      const pair = pairAt(event);
      const [one, other] = pair.map((index) => `#${map.ranks[index]} ${nameOf(index)}`);
      readout.textContent = `${map.values[pair[0]][pair[1]].toFixed(2)} between ${one} and ${other}`;
      markRows(pair.map((index) => map.numbers[index]));
    };
    canvas.onpointerleave = () => ((readout.textContent = caption), markRows([]));
    canvas.onclick = (event) => window.setTicks?.(pairAt(event).map((index) => map.numbers[index]));
  });
}

function markRows(numbers) {
  document.querySelectorAll(".pointed").forEach((row) => row.classList.remove("pointed"));
  numbers.forEach((number) => document.getElementById(`model-${number}`)?.classList.add("pointed"));
}

function paintHeatMap(canvas, { values, clusters, ranks }) {
  const cell = HEAT_SIDE / values.length;
  const edge = (index) => Math.round(HEAT_MARGIN + index * cell);
  const shades = heatShades().map((shade) => `rgb(${shade})`);
  canvas.width = canvas.height = HEAT_MARGIN + HEAT_SIDE + 2;
  const pen = canvas.getContext("2d");
  values.forEach((row, y) => row.forEach((value, x) => {
    pen.fillStyle = shades[Math.round(100 * value)];
    pen.fillRect(edge(x), edge(y), edge(x + 1) - edge(x), edge(y + 1) - edge(y));
  }));
  Object.assign(pen, { font: "32px sans-serif", textAlign: "center", textBaseline: "middle", lineWidth: 3 });
  pen.fillStyle = `rgb(${colour("muted")})`;
  pen.strokeStyle = `rgb(${colour("line")})`;
  pen.strokeRect(HEAT_MARGIN, HEAT_MARGIN, HEAT_SIDE, HEAT_SIDE);
  pen.strokeStyle = `rgb(${colour("text")})`;
  const hasRanks = ranks.length <= MOST_RANK_LABELS;
  if (hasRanks) ranks.forEach((rank, index) => pen.fillText(rank, HEAT_MARGIN / 2, edge(index + 0.5)));
  const labelled = [];
  for (const cluster of [...new Set(clusters)].sort((a, b) => a - b)) {
    const [first, stop] = [edge(clusters.indexOf(cluster)), edge(clusters.lastIndexOf(cluster) + 1)];
    const middle = Math.min((first + stop) / 2, canvas.width - 18);
    // The leader's cluster is always labelled; others if they are wide enough, and there is room.
    if (cluster > 1 && (stop - first < HEAT_SIDE / 50 || labelled.some((other) => Math.abs(other - middle) < 40))) continue;
    labelled.push(middle);
    pen.strokeRect(first, first, stop - first, stop - first);
    pen.fillText(cluster, middle, HEAT_MARGIN / 2);
    if (!hasRanks) pen.fillText(cluster, HEAT_MARGIN / 2, middle);
  }
}

function listClusters(map, noun, nameOf) {
  const list = document.getElementById("clusters");
  const { models: modelsPath, query } = document.getElementById("heat-source").dataset;
  const wereOpen = [...list.querySelectorAll("[open]")].map(({ id }) => id);
  const byRank = map.ranks.map((_, index) => index).sort((a, b) => map.ranks[a] - map.ranks[b]);
  const members = Object.groupBy(byRank, (index) => map.clusters[index]);
  const member = (index) => {
    const href = modelsPath ? `${modelsPath}${map.numbers[index]}?${query}` : `#model-${map.numbers[index]}`;
    return make("li", { value: map.ranks[index] }, make("a", { href, title: map.models[index] }, nameOf(index)));
  };
  const items = map.groups.map(({ cluster, size, sources }) => {
    const [id, names] = [`cluster-${cluster}`, Object.keys(sources)];
    const from = names.length === 1 ? names[0] : countOf(names.length, "source");
    const summary = make("summary", {}, make("b", {}, `${noun} ${cluster}`), ` · ${countOf(size, "model")} from ${from}`);
    const item = make("details", { id, open: wereOpen.includes(id) }, summary);
    if (modelsPath) {
      const link = item.appendChild(make("a", { href: `?${query}&cluster=${cluster}#ranking` }, "Show only these in the table"));
      link.dataset.swap = "";
    }
    item.append(make("ol", {}, ...members[cluster].map(member)));
    return item;
  });
  list.replaceChildren(...items);
}

showHeatMap(document.getElementById("heat"));
