// The preflight follows the form, and the chooser adds to its folders.

import { dialog, open } from "./dialog.js";
import { request } from "./server.js";

const [form, panel, start] = ["new-task", "preflight", "start"].map((id) => document.getElementById(id));
const sources = () => form.elements.source.value.split("\n").filter((line) => line.trim());
let turn = 0;

async function preflight() {
  const own = ++turn;
  panel.classList.add("stale");
  const { html } = await request("/new/preflight", new FormData(form));
  if (own !== turn) return;
  panel.innerHTML = html;
  panel.classList.remove("stale");
  start.disabled = Boolean(panel.querySelector("[data-blocker]"));
}

form.addEventListener("change", ({ target }) => target.name !== "task" && preflight());
// What is being typed may be the remedy. Starting checks everything again.
form.addEventListener("input", ({ target }) => target.name !== "task" && (start.disabled = false));
// So may something that was done in another window.
addEventListener("focus", () => start.disabled && preflight());
document.addEventListener("reconnected", preflight);

document.getElementById("browse").addEventListener("click", () => {
  open(`/new/folder?${new URLSearchParams({ path: sources().at(-1) ?? "" })}`);
});

document.addEventListener("click", ({ target }) => {
  const path = target.closest("[data-add]")?.dataset.add;
  if (!path) return;
  const source = form.elements.source;
  // A choice in the chooser takes the place of the folder that was only suggested.
  const kept = dialog.open && source.value === source.defaultValue ? [] : sources();
  source.value = [...new Set([...kept, path])].join("\n");
  dialog.close();
  for (const name of ["input", "change"]) source.dispatchEvent(new Event(name, { bubbles: true }));
});

preflight();
