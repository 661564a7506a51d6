// The review page: fetching diffs as they come near, and moving about in them.

import { showChoice } from "./choice.js";
import { showComments } from "./comments.js";
import { element, patiently } from "./server.js";

const { base, token } = document.getElementById("review").dataset;
const range = document.getElementById("range");
const query = new URLSearchParams([...new FormData(range), ["token", token]]);
const lineButtons = (section) => [...section.querySelectorAll(".n button")];

// The address names the revision, so that a reload shows the same.
const address = new URL(location);
address.searchParams.set("revision", query.get("revision"));
history.replaceState(null, "", address);

function decorate(section) {
  showChoice(section);
  showComments(section);
  const first = section.querySelector(".n button");
  if (first) first.tabIndex = 0;
}

// One at a time, and the nearest first, so that scrolling past many files does not hold up the one in view.
const near = new Set();
let isLoading = false;

async function load() {
  if (isLoading) return;
  isLoading = true;
  while (near.size) {
    const distance = (one) => Math.abs(one.getBoundingClientRect().top);
    const more = [...near].reduce((best, one) => (distance(one) < distance(best) ? one : best));
    const section = more.closest(".file");
    near.delete(more);
    observer.unobserve(more);
    const { ok, html } = await patiently(`${base}/review/portion?${query}&file=${section.dataset.file}&start=${more.dataset.start}`);
    const parsed = element("template", { innerHTML: html }).content;
    more.replaceWith(ok ? parsed : parsed.querySelector(".notice"));
    section.querySelectorAll(".more").forEach((one) => observer.observe(one));
    decorate(section);
  }
  isLoading = false;
}

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) near[isIntersecting ? "add" : "delete"](target);
    load();
  },
  { rootMargin: "200px 0px 1200px" },
);
document.querySelectorAll(".more").forEach((one) => observer.observe(one));
document.querySelectorAll(".file:has(table)").forEach(decorate);

range.addEventListener("change", () => {
  document.cookie = `view=${range.elements.view.value}; Path=/; SameSite=Strict`;
  range.submit();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const section = target.closest(".file");
  if (!section || target.matches("textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "x") section.querySelector("header input")?.click();
  if (key !== "ArrowDown" && key !== "ArrowUp") return;
  const buttons = lineButtons(section);
  const next = buttons[buttons.indexOf(target) + (key === "ArrowDown" ? 1 : -1)];
  if (next) {
    next.focus();
    event.preventDefault();
  }
});

if (matchMedia("(max-width: 56rem)").matches) document.querySelector(".tree")?.removeAttribute("open");
