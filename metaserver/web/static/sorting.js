// Sorts the tables that the server doesn't. Blanks go last, and ties stay in the order that they came in.
"use strict";

const byName = new Intl.Collator("en").compare;

function valueIn(cell) {
  const text = cell.textContent.trim();
  if (text === "–") return null;
  return cell.matches(".number") ? Number(text.replace(/[^\d.-]/g, "")) : text;
}

function sortBy(heading, order, rows) {
  const sign = order === "ascending" ? 1 : -1;
  const valueOf = (row) => valueIn(row.cells[heading.cellIndex]);
  const compare = (a, b) => (typeof a === "number" ? a - b : byName(a, b));
  const known = rows.filter((row) => valueOf(row) !== null);
  known.sort((a, b) => sign * compare(valueOf(a), valueOf(b)));
  heading.closest("table").tBodies[0].append(...known, ...rows.filter((row) => valueOf(row) === null));
  for (const other of heading.parentNode.cells) other.ariaSort = other === heading ? order : null;
}

for (const button of document.querySelectorAll("thead button[data-first]")) {
  const [heading, rows] = [button.parentNode, [...button.closest("table").tBodies[0].rows]];
  const opposite = { ascending: "descending", descending: "ascending" };
  button.addEventListener("click", () => sortBy(heading, opposite[heading.ariaSort] ?? button.dataset.first, rows));
}
