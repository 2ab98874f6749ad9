// Forms that act without leaving the page, dialogs and menus. It builds on live.js and elements.js.
"use strict";

const TOAST_MS = 7000;
const MOST_REMARKS = 10;
let toasting;

function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toasting);
  toasting = setTimeout(() => (element.textContent = ""), TOAST_MS);
}

function sentValue(field) {
  if (field.multiple) return [...field.selectedOptions].map((option) => option.value);
  return field.type === "datetime-local" ? new Date(field.value).toISOString() : field.value;
}

// A form marked data-corrects sends what was changed, and null for what was emptied.
function fieldsOf(form) {
  const isFilled = (field) => field.value && (field.type !== "checkbox" || field.checked);
  const isSent = "corrects" in form.dataset ? (field) => field.value !== field.defaultValue : isFilled;
  const sent = [...form.elements].filter((field) => field.name && field.type !== "file" && isSent(field));
  return Object.fromEntries(sent.map((field) => [field.name, field.value ? sentValue(field) : null]));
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
  const reply = await fetch(url, { method, ...request }).catch(() => {
    const orFile = request.body instanceof FormData ? ", or a file has changed since you chose it" : "";
    throw new Error(`The daemon doesn't answer: it is down or out of reach${orFile}.`);
  });
  const isJson = reply.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? await reply.json() : await reply.text();
  if (reply.ok) return answer;
  const reason = reply.status === 401 ? "You are signed out. Sign in again to do this." : answer.error;
  throw new Error(reason ?? `The daemon doesn't answer: the server in front of it says ${reply.status}.`, { cause: answer });
}

// It is no submit button, so that Enter can't confirm.
function confirmation(form, action, question) {
  const button = make("button", { type: "button" }, "Go on");
  const url = new URL(action);
  url.searchParams.set("confirm", "true");
  button.addEventListener("click", () => submit(form, button, url));
  return make("p", { className: "notice warn" }, `${question} `, button);
}

// Accepted files need a word only where they differ from the target.
function remarksOn(receipts) {
  const isRemarkable = ({ status, detail }) => status === "refused" || /; (differs|lacks|has stoich)/.test(detail);
  return receipts.filter(isRemarkable).slice(0, MOST_REMARKS).map(({ path, status, detail }) => {
    return make("p", { className: `notice ${status === "refused" ? "bad" : "warn"}` }, `${path} (${status}): ${detail}`);
  });
}

function tally(receipts) {
  const groups = Object.entries(Object.groupBy(receipts, (receipt) => receipt.status));
  return groups.map(([status, members]) => `${members.length} ${status}`).join(", ");
}

async function submit(form, button, action = button.hasAttribute("formaction") ? button.formAction : form.action) {
  const outcome = form.querySelector(".outcome");
  const working = make("p", { className: "muted" }, make("progress", { ariaLabel: "Working" }), " Working…");
  outcome?.replaceChildren(working);
  button.disabled = true;
  try {
    const answer = await post(form, action);
    if (form.dataset.then) return location.assign(form.dataset.then.replace("{id}", encodeURIComponent(answer.id)));
    // If the fields have changed meanwhile, `working` is off the page, and the answer is not shown.
    if (typeof answer === "string" && outcome) return working.replaceWith(parsePage(answer).getElementById("outcome"));
    const remarks = remarksOn(answer.receipts ?? []);
    form.reset();
    outcome?.replaceChildren(...(remarks.length ? [make("p", {}, `${tally(answer.receipts)}.`), ...remarks] : []));
    if (!remarks.length) form.closest("dialog")?.close();
    if (form.dataset.done) toast(form.dataset.done);
    if (answer.receipts) toast(tally(answer.receipts));
    if (document.querySelector("[data-live]")) await refresh();
    else location.reload();
  } catch ({ message, cause }) {
    if (!outcome) toast(message);
    else if (cause?.needs_confirmation) working.replaceWith(confirmation(form, action, message));
    else outcome.replaceChildren(make("p", { className: "notice bad" }, message));
  } finally {
    button.disabled = false;
  }
}

for (const field of document.querySelectorAll("[type=datetime-local][data-utc]")) {
  const moment = new Date(field.dataset.utc);
  field.defaultValue = new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}

// An outcome belongs to the fields as they were sent.
document.addEventListener("input", ({ target }) => target.form?.querySelector(".outcome")?.replaceChildren());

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
  // The page's choices may have changed its address since it was served.
  if (control?.id === "sign-in") {
    control.search = new URLSearchParams({ next: location.href.slice((location.origin + control.dataset.root).length) });
  }
  if (control?.dataset.opens) document.getElementById(control.dataset.opens).showModal();
  if (control?.matches("[data-closes]")) control.closest("dialog").close();
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = false));
});
