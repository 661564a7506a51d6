// The text of each comment. It is saved on the server as it is typed, and kept in the tab until it has been.
// A comment's place is the JSON of its path, side, line and code.

import { preparations } from "./dialog.js";
import { request } from "./server.js";

const { base } = document.getElementById("review").dataset;
export const address = `${base}/comments`;
export const placeFrom = (json) => JSON.stringify(JSON.parse(json));
const read = (root) => new Map([...root.querySelectorAll("[data-place]")].map((one) => [placeFrom(one.dataset.place), one.value]));
const unsaved = new Map(JSON.parse(sessionStorage.getItem(address)));
let stored = read(document);
let saving = Promise.resolve();
let hasFailed = false;
let timer;

export const texts = () => new Map([...new Map([...stored, ...unsaved])].filter(([, text]) => text.trim()));

export function stateOf(place) {
  if (!unsaved.has(place)) return stored.get(place)?.trim() ? "Saved as a draft. The Comments button sends all of them." : "";
  return hasFailed ? "Not saved. If the server has stopped, copy this before you leave the page." : "Saving…";
}

function announce() {
  sessionStorage.setItem(address, JSON.stringify([...unsaved]));
  document.dispatchEvent(new Event("comments"));
}

// Another tab may have written on the same line. Then both texts are kept.
async function fetchStored() {
  const { ok, html } = await request(address);
  if (!ok) return;
  const now = read(new DOMParser().parseFromString(html, "text/html"));
  for (const [place, text] of unsaved) {
    const theirs = now.get(place);
    if (theirs && theirs !== stored.get(place) && !text.startsWith(theirs)) unsaved.set(place, `${theirs}\n${text}`);
  }
  stored = now;
  announce();
}

async function send() {
  for (const [place, text] of [...unsaved]) {
    const [path, side, line, code] = JSON.parse(place);
    if (!(await request(address, { path, side, line, code, text }, text.length < 5000)).ok) return (hasFailed = true);
    stored.set(place, text);
    if (unsaved.get(place) === text) unsaved.delete(place);
  }
}

async function exchange() {
  try {
    await fetchStored();
    hasFailed = false;
    await send();
  } catch {
    hasFailed = true;
  }
  announce();
}

export const synchronise = () => (saving = saving.then(exchange));

export function change(place, text) {
  unsaved.set(place, text);
  announce();
  clearTimeout(timer);
  timer = setTimeout(synchronise, 300);
}

preparations.push(() => unsaved.size && synchronise());
document.addEventListener("reconnected", synchronise);
addEventListener("focus", synchronise);
addEventListener("pagehide", send);
addEventListener("beforeunload", (event) => unsaved.size && hasFailed && event.preventDefault());
if (unsaved.size) synchronise();
