// The boxes in which comments are written, each below its line.

import { address, change, placeFrom, stateOf, synchronise, texts } from "./comment_store.js";
import { open } from "./dialog.js";
import { element } from "./server.js";

const NEAR = 50; // A comment follows its line for this many lines, if the tool has moved it.
const editors = new Map();

function placeOf(button) {
  let cell = button.parentElement;
  while (!cell.matches(".code")) cell = cell.nextElementSibling;
  const { path } = button.closest(".file").dataset;
  return [path, button.dataset.side, Number(button.textContent), cell.textContent.slice(0, 200).toWellFormed()];
}

function remove(place) {
  editors.get(place)?.remove();
  editors.delete(place);
  if (texts().has(place)) change(place, "");
}

function addEditor(button, place) {
  const title = "What should change here? It is saved as you type.";
  const box = element("textarea", { rows: 2, title, placeholder: title, ariaLabel: `Comment on line ${button.textContent}` });
  const discard = () => (remove(place), button.focus());
  box.value = texts().get(place) ?? "";
  box.oninput = () => change(place, box.value);
  box.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Escape" || (key === "Enter" && (ctrlKey || metaKey))) box.value.trim() ? button.focus() : discard();
  };
  const footer = element(
    "div",
    { className: "buttons" },
    element("span", { className: "help" }, stateOf(place)),
    element("button", { className: "quiet", title: "Delete this comment.", onclick: discard }, "Remove"),
  );
  const row = button.closest("tr");
  editors.set(place, element("tr", { className: "comment-row" }, element("td", { colSpan: row.cells.length }, box, footer)));
  row.after(editors.get(place));
  button.dataset.commented = place;
}

export function showComments(section) {
  for (const place of [...texts().keys()].filter((one) => !editors.has(one))) {
    const [path, side, line, code] = JSON.parse(place);
    if (path !== section.dataset.path) continue;
    const distance = (button) => Math.abs(button.textContent - line);
    const near = [...section.querySelectorAll(`.n [data-side=${side}]`)].filter((one) => distance(one) <= NEAR);
    const [nearest] = near.filter((one) => placeOf(one)[3] === code).sort((a, b) => distance(a) - distance(b));
    if (nearest) addEditor(nearest, place);
  }
}

function refresh() {
  const written = texts();
  document.getElementById("comment-count").textContent = written.size;
  for (const [place, editor] of editors) {
    const [box, text] = [editor.querySelector("textarea"), written.get(place) ?? ""];
    if (box.value.trim() !== text.trim()) box.value = text;
    editor.querySelector(".help").textContent = stateOf(place);
  }
  if ([...written.keys()].some((one) => !editors.has(one))) document.querySelectorAll(".file:has(table)").forEach(showComments);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".n button")) {
    const place = editors.has(target.dataset.commented) ? target.dataset.commented : JSON.stringify(placeOf(target));
    if (!editors.has(place)) addEditor(target, place);
    editors.get(place).querySelector("textarea").focus();
    synchronise();
  } else if (target.dataset.removeComment) {
    remove(placeFrom(target.dataset.removeComment));
    open(address);
  }
});

document.addEventListener("input", ({ target }) => target.dataset.place && change(placeFrom(target.dataset.place), target.value));
document.addEventListener("comments", refresh);
refresh();
