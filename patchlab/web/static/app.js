// What every page has: live parts, the dialog, keys and help.

import { dialog } from "./dialog.js";
import { element } from "./server.js";

const address = new URL(location);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

// To the next or the previous lab, report or file.
function step(direction) {
  const stops = [...document.querySelectorAll("[data-step]")];
  const current = stops.indexOf(document.activeElement.closest("[data-step]"));
  const next = current < 0 ? stops.find((one) => one.getBoundingClientRect().top >= 0) : stops[current + direction];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: next.matches("a") ? "nearest" : "start" });
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.form) return target.form.querySelector(".primary")?.click();
  if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) return;
  if (target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) {
    return key === "Escape" && target.blur();
  }
  const control = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key);
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (control) control.matches("textarea") ? control.focus() : control.click();
  else return;
  event.preventDefault();
});

document.getElementById("help").addEventListener("click", () => {
  const entries = new Map([["j, k", "Go to the next or the previous lab, report or file."]]);
  if (document.querySelector(".diff")) {
    entries.set("↓, ↑, Enter", "Within a file, go from line to line, and comment on one.");
    entries.set("x", "Tick or untick the file.");
  }
  for (const one of document.querySelectorAll("main :is(a, button, select, input)[title]:not(.diff *, .tree *)")) {
    const name = one.ariaLabel ?? one.textContent.trim();
    if (name && !one.matches(".revisions a")) entries.set(name + (one.dataset.key ? ` (${one.dataset.key})` : ""), one.title);
  }
  const rows = [...entries].flatMap(([name, help]) => [element("dt", {}, name), element("dd", {}, help)]);
  const close = element("button", { title: "Close this.", onclick: () => dialog.close() }, "Close");
  dialog.replaceChildren(
    element("h2", { id: "dialog-title" }, "On this page"),
    element("dl", {}, ...rows),
    element("div", { className: "buttons" }, close),
  );
  dialog.showModal();
  dialog.focus();
});
