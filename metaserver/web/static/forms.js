// Forms and links that act without leaving the page. It builds on live.js.
"use strict";

const TYPING_PAUSE_MS = 250;
const TOAST_MS = 7000;
let typing, toasting;

function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toasting);
  toasting = setTimeout(() => (element.textContent = ""), TOAST_MS);
}

function go(query) {
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  return refresh();
}

// A form marked data-choice writes itself into the URL, leaving out whatever is at its default.
function follow(form, changed) {
  const isNewMethod = changed.name === "method";
  const query = new URLSearchParams();
  for (const field of form.elements) {
    if (!field.name || field.value === (field.dataset.default ?? "")) continue;
    if (isNewMethod && field.closest(".parameters")) continue;
    if (field.type !== "checkbox" || field.checked) query.append(field.name, field.value);
  }
  for (const group of form.querySelectorAll("[data-all-by-default]")) {
    if (!group.querySelector("input:not(:checked)")) query.delete(group.dataset.allByDefault);
  }
  go(query.toString());
}

function fieldsOf(form) {
  const filled = [...form.elements].filter(
    (field) => field.name && field.value && field.type !== "file" && (field.type !== "checkbox" || field.checked),
  );
  const valueOf = (field) => (field.type === "datetime-local" ? new Date(field.value).toISOString() : field.value);
  return Object.fromEntries(filled.map((field) => [field.name, valueOf(field)]));
}

// Fields go as JSON or, beside files and with DELETE, in the query.
async function post(form, action) {
  const url = new URL(action);
  let request = { body: JSON.stringify(fieldsOf(form)), headers: { "Content-Type": "application/json" } };
  const method = form.dataset.method ?? "POST";
  if (form.querySelector("[type=file]") || method === "DELETE") {
    Object.entries(fieldsOf(form)).forEach(([name, value]) => url.searchParams.set(name, value));
    request = method === "DELETE" ? {} : { body: new FormData(form) };
  }
  const reply = await fetch(url, { method, ...request });
  const isJson = reply.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? await reply.json() : await reply.text();
  if (!reply.ok) throw new Error(answer.error ?? `The server answered ${reply.status} ${reply.statusText}.`);
  return answer;
}

async function submit(form, button) {
  const outcome = form.querySelector(".outcome");
  outcome?.replaceChildren();
  button.disabled = true;
  try {
    const answer = await post(form, button.hasAttribute("formaction") ? button.formAction : form.action);
    if (form.dataset.then) return location.assign(form.dataset.then + encodeURIComponent(answer.id));
    if (typeof answer === "string" && outcome) return outcome.append(parsePage(answer).getElementById("outcome"));
    form.reset();
    form.closest("dialog")?.close();
    if (form.dataset.done) toast(form.dataset.done);
    if (answer.receipts) toast(tally(answer.receipts));
    if (document.querySelector("[data-live]")) await refresh();
    else location.reload();
  } catch ({ message }) {
    if (!outcome) return toast(message);
    outcome.append(Object.assign(document.createElement("p"), { className: "notice bad", textContent: message }));
  } finally {
    button.disabled = false;
  }
}

function tally(receipts) {
  const groups = Object.entries(Object.groupBy(receipts, (receipt) => receipt.status));
  return groups.map(([status, members]) => `${members.length} ${status}`).join(", ");
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-api], [data-choice]")) return;
  event.preventDefault();
  if (form.matches("[data-choice]")) follow(form, form);
  else submit(form, event.submitter ?? form.querySelector("button"));
});

function onEdit({ type, target }) {
  if (!target.form?.matches("[data-choice]")) return;
  // A half-typed range would start a computation, so text waits for Enter or for the focus to leave.
  const followsTyping = ["search", "number"].includes(target.type);
  if (followsTyping !== (type === "input")) return;
  clearTimeout(typing);
  typing = setTimeout(() => follow(target.form, target), followsTyping ? TYPING_PAUSE_MS : 0);
}
document.addEventListener("input", onEdit);
document.addEventListener("change", onEdit);

document.addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (control || !menu.contains(event.target)) menu.open = false;
  }
  if (control?.matches("[data-swap]") && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    const listing = control.closest(".pager") && control.closest(".card");
    go(control.search.slice(1)).then(() => {
      listing?.scrollIntoView();
      // The first and last pages lack the link that led to them.
      if (!control.isConnected) listing?.querySelector(".scroll").focus({ preventScroll: true });
    });
  }
  if (control?.dataset.opens) document.getElementById(control.dataset.opens).showModal();
  if (control?.matches("[data-closes]")) control.closest("dialog").close();
  if (control?.dataset.ticks) {
    const boxes = control.closest("fieldset").querySelectorAll("[type=checkbox]");
    boxes.forEach((box) => (box.checked = control.dataset.ticks === "all"));
    follow(control.form, control);
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = false));
});
