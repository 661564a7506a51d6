// Which files and hunks are ticked. A hunk goes as its file does unless it is toggled, so unfetched hunks are covered.
// The choice outlasts the revision, so that what was rejected is not ticked again when the tool goes on.

const form = document.getElementById("apply");
const all = document.getElementById("choose-all");
const sections = [...document.querySelectorAll(".file")];
const { base, token } = document.getElementById("review").dataset;
const saved = JSON.parse(sessionStorage.getItem(`choice ${base}`)) ?? {};
// Both go by path. A file of which only some hunks were ticked starts unticked once its hunks may have changed.
const toggled = new Map(saved.token === token ? saved.toggled : []);
const unticked = new Set([...(saved.unticked ?? []), ...(saved.token === token ? [] : new Map(saved.toggled).keys())]);
const togglesOf = (section) => toggled.get(section.dataset.path) ?? [];

export function showChoice(section) {
  if (!form) return;
  const box = section.querySelector("header input");
  box.checked = !unticked.has(section.dataset.path);
  box.indeterminate = togglesOf(section).length > 0;
  section.classList.toggle("left-out", !box.checked && !box.indeterminate);
  for (const hunk of section.querySelectorAll("[data-hunk]")) {
    hunk.checked = box.checked !== togglesOf(section).includes(hunk.dataset.hunk);
  }
}

function show(changed) {
  changed.forEach(showChoice);
  const ticked = sections.filter((one) => !unticked.has(one.dataset.path)).map((one) => one.dataset.file);
  form.elements.files.value = ticked.join(" ");
  form.elements.toggled.value = sections.flatMap((one) => togglesOf(one).map((id) => `${one.dataset.file}:${id}`)).join(" ");
  all.checked = ticked.length === sections.length && !toggled.size;
  all.indeterminate = !all.checked && (ticked.length > 0 || toggled.size > 0);
  form.querySelector("button").textContent = all.checked ? "Apply…" : "Apply ticked…";
  document.querySelector("[name=is_part]").value = all.checked ? "" : "yes";
}

function tick(section, isTicked) {
  unticked[isTicked ? "delete" : "add"](section.dataset.path);
  toggled.delete(section.dataset.path);
}

function toggle(section, hunk) {
  const others = togglesOf(section).filter((one) => one !== hunk);
  const hunks = others.length < togglesOf(section).length ? others : [...others, hunk];
  hunks.length ? toggled.set(section.dataset.path, hunks) : toggled.delete(section.dataset.path);
}

if (form) {
  document.addEventListener("change", ({ target }) => {
    const section = target.closest(".file");
    if (target === all) sections.forEach((one) => tick(one, all.checked));
    else if (target.dataset.hunk) toggle(section, target.dataset.hunk);
    else if (section && target.type === "checkbox") tick(section, target.checked);
    else return;
    show(section ? [section] : sections);
    sessionStorage.setItem(`choice ${base}`, JSON.stringify({ token, unticked: [...unticked], toggled: [...toggled] }));
  });
  show(unticked.size || toggled.size ? sections : []);
}
