// Forms that act without leaving the page, dialogs and menus. It builds on live.js.
"use strict";

const TOAST_MS = 7000;
let toasting;

function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toasting);
  toasting = setTimeout(() => (element.textContent = ""), TOAST_MS);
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
  if (!form.matches("[data-api]")) return;
  event.preventDefault();
  submit(form, event.submitter ?? form.querySelector("button"));
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (control || !menu.contains(event.target)) menu.open = false;
  }
  if (control?.dataset.opens) document.getElementById(control.dataset.opens).showModal();
  if (control?.matches("[data-closes]")) control.closest("dialog").close();
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = false));
});
