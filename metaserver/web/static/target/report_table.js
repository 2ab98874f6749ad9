// Sorts a report's table, which has no server to do it. Blanks go last, and ties stay in order of rank.
"use strict";

const table = document.querySelector(".ranking");
const rankedRows = [...table.tBodies[0].rows];
const byName = new Intl.Collator("en").compare;

function valueIn(cell) {
  const text = cell.textContent.trim();
  if (text === "–") return null;
  return cell.matches(".number") ? Number(text.replace(/[^\d.-]/g, "")) : text;
}

function sortBy(heading, order) {
  const sign = order === "ascending" ? 1 : -1;
  const valueOf = (row) => valueIn(row.cells[heading.cellIndex]);
  const compare = (a, b) => (typeof a === "number" ? a - b : byName(a, b));
  const known = rankedRows.filter((row) => valueOf(row) !== null);
  known.sort((a, b) => sign * compare(valueOf(a), valueOf(b)));
  table.tBodies[0].append(...known, ...rankedRows.filter((row) => valueOf(row) === null));
  for (const other of heading.parentNode.cells) other.ariaSort = other === heading ? order : null;
}

for (const button of table.tHead.querySelectorAll("button")) {
  const heading = button.parentNode;
  const opposite = { ascending: "descending", descending: "ascending" };
  button.addEventListener("click", () => sortBy(heading, opposite[heading.ariaSort] ?? button.dataset.first));
}
