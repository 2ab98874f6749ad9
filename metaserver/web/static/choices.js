// Keeps the reader's choices in the URL, each as a step that Back undoes. It builds on live.js.
"use strict";

const TYPING_PAUSE_MS = 250;
const EXCEPT = ".except"; // ends the key of a list that means "all but these"
const mainArea = document.getElementById("main");
let shownQuery = location.search;
let typing, typedInto, areFieldsBehind;

function go(query, replacesStep = false) {
  const search = query && `?${query}`;
  const step = replacesStep || search === location.search ? "replaceState" : "pushState";
  history[step](history.state, "", location.pathname + search);
  return showChoice();
}

function showChoice() {
  shownQuery = location.search;
  mainArea.ariaBusy = "true";
  return refresh();
}

// For a choice that wasn't made in the form, whose fields must then follow.
function goByLink(query) {
  [typedInto, areFieldsBehind] = [null, true];
  return go(query);
}

// Each method's parameters are remembered for as long as the tab is open.
function parametersKey(method) {
  return `${location.pathname} ${method}`;
}

function withRememberedParameters(query, method) {
  const remembered = new URLSearchParams(sessionStorage.getItem(parametersKey(method)) ?? "");
  return new URLSearchParams([...query, ...remembered]).toString();
}

function rememberParameters() {
  const panel = document.querySelector("[data-parameters-of]");
  if (!panel) return;
  const names = [...panel.querySelectorAll("[name]")].flatMap(({ name }) => [name, name + EXCEPT]);
  const own = [...new URLSearchParams(location.search)].filter(([key]) => names.includes(key));
  sessionStorage.setItem(parametersKey(panel.dataset.parametersOf), new URLSearchParams(own));
}

// Unticking from a full list names what is left out, so that a server that arrives later takes part.
function ticksAsQuery(group) {
  const name = group.dataset.allByDefault;
  const { true: ticked = [], false: unticked = [] } = Object.groupBy(group.querySelectorAll("input"), (box) => box.checked);
  if (!unticked.length) group.isCleared = false;
  const isHandPicked = unticked.length && (group.isCleared || new URLSearchParams(location.search).has(name));
  if (isHandPicked || !group.matches("[data-grows]")) return unticked.length ? ticked.map((box) => [name, box.value]) : [];
  return unticked.map((box) => [name + EXCEPT, box.value]);
}

// A form marked data-choice writes itself into the URL, leaving out whatever is at its default.
function follow(form, changed) {
  const isNewMethod = changed.name === "method";
  const isCarried = (element) => {
    // Another ranking numbers its clusters otherwise.
    if (element.name === "cluster") return changed.name === "q";
    return !(isNewMethod && element.closest("[data-parameters-of]"));
  };
  const fields = [...form.elements].filter(
    (field) =>
      field.name &&
      field.value !== (field.dataset.default ?? "") &&
      (field.type !== "checkbox" || (field.checked && !field.closest("[data-all-by-default]"))),
  );
  const query = [
    ...fields.filter(isCarried).map((field) => [field.name, field.value]),
    ...[...form.querySelectorAll("[data-all-by-default]")].filter(isCarried).flatMap(ticksAsQuery),
  ];
  const isSameStep = typedInto === changed;
  typedInto = followsTyping(changed) ? changed : null;
  go(isNewMethod ? withRememberedParameters(query, changed.value) : new URLSearchParams(query).toString(), isSameStep);
}

// A half-typed range would start a computation, so text waits for Enter or for the focus to leave.
function followsTyping(field) {
  return ["search", "number"].includes(field.type);
}

function onEdit({ type, target }) {
  if (!target.form?.matches("[data-choice]") || followsTyping(target) !== (type === "input")) return;
  clearTimeout(typing);
  const group = target.closest("[data-all-by-default]");
  if (group && !group.querySelector(":checked")) return void (group.isCleared = true);
  typing = setTimeout(() => follow(target.form, target), followsTyping(target) ? TYPING_PAUSE_MS : 0);
}

function tickAll(button) {
  const group = button.closest("fieldset");
  const isTicked = button.dataset.ticks === "all";
  group.querySelectorAll("input").forEach((box) => (box.checked = isTicked));
  group.isCleared = !isTicked;
  // No tick at all would mean all of them, so the first tick is awaited.
  if (isTicked || !group.matches("[data-all-by-default]")) follow(button.form, button);
}

async function swap(link) {
  const query = new URLSearchParams(link.search);
  const listing = link.closest(".pager")?.closest(".card") ?? document.getElementById(link.hash.slice(1));
  await goByLink(link.matches("[data-remembers]") ? withRememberedParameters(query, query.get("method")) : `${query}`);
  listing?.scrollIntoView();
  // The first and last pages lack the link that led to them.
  if (!link.isConnected) listing?.querySelector(".scroll")?.focus({ preventScroll: true });
}

document.addEventListener("input", onEdit);
document.addEventListener("change", onEdit);

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-choice]")) return;
  event.preventDefault();
  follow(event.target, event.target);
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  if (control?.dataset.ticks) tickAll(control);
  if (control?.matches("[data-swap]") && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    // A link inside a drawing has none of an HTML link's properties.
    swap(control.search === undefined ? Object.assign(document.createElement("a"), { href: control.href.baseVal }) : control);
  }
});

document.addEventListener("refreshed", () => {
  mainArea.ariaBusy = null;
  rememberParameters();
  if (!areFieldsBehind) return;
  areFieldsBehind = false;
  document.querySelectorAll("[data-choice]").forEach((form) => form.reset());
  document.querySelectorAll("[data-all-by-default]").forEach((group) => (group.isCleared = false));
});

addEventListener("popstate", () => {
  if (location.search === shownQuery) return;
  clearTimeout(typing);
  [typedInto, areFieldsBehind] = [null, true];
  showChoice();
});

rememberParameters();
