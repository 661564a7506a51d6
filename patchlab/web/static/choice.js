// Which files and hunks are ticked. A hunk goes as its file does unless it is toggled, so unfetched hunks are covered.

const form = document.getElementById("apply");
const all = document.getElementById("choose-all");
const sections = [...document.querySelectorAll(".file")];
const key = `choice ${document.getElementById("review").dataset.token}`;
const saved = JSON.parse(sessionStorage.getItem(key)) ?? {};
const [unticked, toggled] = [new Set(saved.unticked), new Set(saved.toggled)];
const togglesOf = (file) => [...toggled].filter((one) => one.startsWith(`${file}:`));

export function showChoice(section) {
  if (!form) return;
  const { file } = section.dataset;
  const box = section.querySelector("header input");
  box.checked = !unticked.has(file);
  box.indeterminate = togglesOf(file).length > 0;
  section.classList.toggle("left-out", !box.checked && !box.indeterminate);
  for (const hunk of section.querySelectorAll("[data-hunk]")) {
    hunk.checked = box.checked !== toggled.has(`${file}:${hunk.dataset.hunk}`);
  }
}

function save(changed) {
  changed.forEach(showChoice);
  const ticked = sections.map((one) => one.dataset.file).filter((file) => !unticked.has(file));
  form.elements.files.value = ticked.join(" ");
  form.elements.toggled.value = [...toggled].join(" ");
  all.checked = !unticked.size && !toggled.size;
  all.indeterminate = !all.checked && (ticked.length > 0 || toggled.size > 0);
  form.querySelector("button").textContent = all.checked ? "Apply…" : "Apply ticked…";
  sessionStorage.setItem(key, JSON.stringify({ unticked: [...unticked], toggled: [...toggled] }));
}

function tick(section, isTicked) {
  unticked[isTicked ? "delete" : "add"](section.dataset.file);
  togglesOf(section.dataset.file).forEach((one) => toggled.delete(one));
}

if (form) {
  document.addEventListener("change", ({ target }) => {
    const section = target.closest(".file");
    if (target === all) {
      sections.forEach((one) => tick(one, all.checked));
      save(sections);
    } else if (target.dataset.hunk) {
      const name = `${section.dataset.file}:${target.dataset.hunk}`;
      if (!toggled.delete(name)) toggled.add(name);
      save([section]);
    } else if (section && target.type === "checkbox") {
      tick(section, target.checked);
      save([section]);
    }
  });
  save(unticked.size || toggled.size ? sections : []);
}
