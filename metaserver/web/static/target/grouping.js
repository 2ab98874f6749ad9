// Turns the sides that chains were put on into an interface to rank on. It builds on choices.js.
"use strict";

document.getElementById("grouping-form").addEventListener("submit", (event) => {
  const choices = [...new FormData(event.target)];
  const sides = ["1", "2"].map((side) => choices.filter(([, value]) => value === side).map(([chain]) => chain));
  const isWhole = sides.every((side) => side.length);
  document.getElementById("grouping-mistake").textContent = isWhole ? "" : "Put at least one chain on each side.";
  if (!isWhole) return event.preventDefault();
  const query = new URLSearchParams(location.search);
  ["range", "cluster", "page"].forEach((key) => query.delete(key));
  query.set("interface", sides.join(":"));
  goByLink(`${query}`).then(() => event.target.reset());
});
