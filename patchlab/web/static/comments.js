// Comments on lines. Each is saved on the server as it is typed, and kept in the tab until it has been.

import { open, preparations } from "./dialog.js";
import { element, request } from "./server.js";

const SAVED = "Saved as a draft. The Comments button sends all of them.";
const { base } = document.getElementById("review").dataset;
const unsavedKey = `comments ${base}`;
// By place: the JSON of a comment's path, side, line and code.
const unsaved = new Map(JSON.parse(sessionStorage.getItem(unsavedKey)));
const stored = [...document.querySelectorAll("[data-draft-comment]")].map((one) => JSON.parse(one.dataset.draftComment));
const texts = new Map([...stored.map((one) => [JSON.stringify(one.slice(0, 4)), one[4]]), ...unsaved]);
const editors = new Map();
let saving = Promise.resolve();
let timer;

function placeOf(button) {
  let cell = button.parentElement;
  while (!cell.matches(".code")) cell = cell.nextElementSibling;
  const { path } = button.closest(".file").dataset;
  return JSON.stringify([path, button.dataset.side, Number(button.textContent), cell.textContent.slice(0, 200).toWellFormed()]);
}

function keep() {
  sessionStorage.setItem(unsavedKey, JSON.stringify([...unsaved]));
  document.getElementById("comment-count").textContent = [...texts.values()].filter((one) => one.trim()).length;
}

async function sendUnsaved() {
  for (const [place, text] of [...unsaved]) {
    const [path, side, line, code] = JSON.parse(place);
    const { ok } = await request(`${base}/comments`, { path, side, line, code, text }, text.length < 5000);
    if (ok && unsaved.get(place) === text) unsaved.delete(place);
    const state = editors.get(place)?.querySelector(".help");
    if (state) state.textContent = ok ? SAVED : "This could not be saved.";
    keep();
  }
}

const save = () => (saving = saving.then(sendUnsaved, sendUnsaved));

function change(place, text) {
  texts.set(place, text);
  unsaved.set(place, text);
  keep();
  clearTimeout(timer);
  timer = setTimeout(save, 300);
}

function remove(place) {
  editors.get(place)?.remove();
  editors.delete(place);
  if (texts.has(place)) change(place, "");
}

function editorFor(button) {
  const place = placeOf(button);
  if (!editors.has(place)) {
    const title = "What should change here? It is saved as you type.";
    const box = element("textarea", { rows: 2, title, placeholder: title, ariaLabel: `Comment on line ${button.textContent}` });
    const discard = () => (remove(place), button.focus());
    box.value = texts.get(place) ?? "";
    box.oninput = () => change(place, box.value);
    box.onkeydown = ({ key, ctrlKey, metaKey }) => {
      if (key === "Escape" || (key === "Enter" && (ctrlKey || metaKey))) box.value.trim() ? button.focus() : discard();
    };
    const footer = element(
      "div",
      { className: "buttons" },
      element("span", { className: "help" }, box.value && SAVED),
      element("button", { className: "quiet", title: "Delete this comment.", onclick: discard }, "Remove"),
    );
    const row = button.closest("tr");
    editors.set(place, element("tr", { className: "comment-row" }, element("td", { colSpan: row.cells.length }, box, footer)));
    row.after(editors.get(place));
  }
  return editors.get(place);
}

export function showComments(section) {
  const written = [...texts].filter(([, text]) => text.trim()).map(([place]) => place);
  if (!written.some((place) => JSON.parse(place)[0] === section.dataset.path)) return;
  for (const button of section.querySelectorAll(".n button")) {
    if (written.includes(placeOf(button))) editorFor(button);
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".n button")) editorFor(target).querySelector("textarea").focus();
  if (target.dataset.removeComment) {
    remove(JSON.stringify(JSON.parse(target.dataset.removeComment)));
    open(`${base}/comments`);
  }
});

preparations.push(save);
document.addEventListener("reconnected", save);
addEventListener("pagehide", sendUnsaved);
keep();
save();
