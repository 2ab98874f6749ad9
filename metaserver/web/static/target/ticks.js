// The models that the reader ticked. They are kept with the step in the browser's history, so Back restores them.
"use strict";

const MOST_TICKS = 6;
let lastTicked = [];

function tickedNumbers() {
  const withdrawn = document.getElementById("leaders-source").dataset.withdrawn.split(",");
  return (history.state?.ticked ?? []).filter((number) => !withdrawn.includes(number));
}

function setTicks(numbers) {
  history.replaceState({ ticked: [...new Set(numbers.map(String))].slice(-MOST_TICKS) }, "");
  showTicks();
}

function showTicks() {
  const ticked = tickedNumbers();
  document.querySelectorAll("[data-superpose]").forEach((box) => (box.checked = ticked.includes(box.value)));
  document.getElementById("untick").hidden = !ticked.length;
  document.dispatchEvent(new Event("ticked"));
}

// While models are ticked, the 3D view leaves its place rather than scroll out of sight.
function keepInSight(slot, card) {
  let isInSight = true;
  function place() {
    const floats = !isInSight && tickedNumbers().length > 0;
    if (floats === card.classList.contains("floating")) return;
    slot.style.height = floats ? `${slot.offsetHeight}px` : "";
    card.classList.toggle("floating", floats);
    document.getElementById("leaders").viewer?.resize();
  }
  const onMove = (entries) => ((isInSight = entries.at(-1).intersectionRatio >= 0.5), place());
  new IntersectionObserver(onMove, { threshold: 0.5 }).observe(slot);
  document.addEventListener("ticked", place);
}

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-superpose]")) return;
  const others = tickedNumbers().filter((number) => number !== target.value);
  setTicks(target.checked ? [...others, target.value] : others);
});
document.getElementById("untick").addEventListener("click", () => setTicks([]));
document.addEventListener("refreshed", showTicks);
addEventListener("pageshow", showTicks);
// A link within the page starts a step without them.
addEventListener("hashchange", () => history.state || setTicks(lastTicked));
document.addEventListener("ticked", () => history.state && (lastTicked = tickedNumbers()));
keepInSight(document.getElementById("leaders-slot"), document.getElementById("leaders-card"));
