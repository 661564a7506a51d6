// An element with data-live is kept as the server has it, at that address or else on this same page.

import { patiently, sleep } from "./server.js";

const shown = new Map();
const stale = document.getElementById("stale");
const failing = new Set();

// Puts new content in an element, and leaves the focus on the same control.
export function fill(target, html) {
  const focused = target.contains(document.activeElement) && document.activeElement;
  const same = (one) => (focused.id ? one.id === focused.id : one.outerHTML === focused.outerHTML);
  const controls = () => [...target.querySelectorAll("a, button")].filter(same);
  const place = focused ? controls().indexOf(focused) : -1;
  target.innerHTML = html;
  if (place >= 0) controls()[place]?.focus({ preventScroll: true });
}

function update(region, fresh) {
  const selection = getSelection();
  if (!fresh || fresh.innerHTML === shown.get(region)) return;
  if (region.matches(":active") || (!selection.isCollapsed && region.contains(selection.anchorNode))) return;
  const atEnd = region.scrollHeight - region.scrollTop - region.clientHeight < 40;
  shown.set(region, fresh.innerHTML);
  fill(region, fresh.innerHTML);
  if (atEnd) region.scrollTop = region.scrollHeight;
  region.dispatchEvent(new Event("refreshed"));
}

async function keepFresh(url, regions) {
  const pause = () => sleep(document.hidden ? 10000 : Number(regions[0].dataset.every ?? 1500));
  if (!url) await pause();
  for (;;) {
    const { ok, html } = await patiently(url || location.href);
    const page = new DOMParser().parseFromString(html, "text/html");
    if (ok) for (const region of regions) update(region, page.getElementById(region.id));
    if (ok && !url) document.title = page.title;
    // The page stays, since it may hold what the user has typed.
    const problem = !ok && page.querySelector("[role=alert] b");
    if (problem) stale.textContent = `This page is out of date. ${problem.textContent}`;
    failing[problem ? "add" : "delete"](url);
    stale.hidden = !failing.size;
    await pause();
  }
}

const regions = [...document.querySelectorAll("[data-live]")];
for (const region of regions) shown.set(region, region.innerHTML);
for (const url of new Set(regions.map((one) => one.dataset.live))) {
  keepFresh(url, regions.filter((one) => one.dataset.live === url));
}
