// What is typed into a form with data-draft survives a reload, until the form has done its work.

const key = (form) => `draft ${form.getAttribute("action")}`;
const controls = (form) => [...form.elements].filter((one) => one.name && one.type !== "hidden");
const isTick = (control) => ["checkbox", "radio"].includes(control.type);
const name = (control) => (isTick(control) ? `${control.name}=${control.value}` : control.name);

export function restoreDrafts(root) {
  for (const form of root.querySelectorAll("form[data-draft]")) {
    const saved = JSON.parse(sessionStorage.getItem(key(form))) ?? {};
    for (const control of controls(form).filter((one) => name(one) in saved)) {
      control[isTick(control) ? "checked" : "value"] = saved[name(control)];
    }
  }
}

export function noteSent(form, operation) {
  sessionStorage.setItem(`sent ${operation}`, JSON.stringify([key(form), sessionStorage.getItem(key(form))]));
}

// Unless more has been typed since.
export function forgetSent(operation) {
  const [name, draft] = JSON.parse(sessionStorage.getItem(`sent ${operation}`)) ?? [];
  sessionStorage.removeItem(`sent ${operation}`);
  if (!draft || sessionStorage.getItem(name) !== draft) return;
  sessionStorage.removeItem(name);
  [...document.querySelectorAll("form[data-draft]")].find((one) => key(one) === name)?.reset();
}

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("[data-draft]")) return;
  const values = controls(form).map((one) => [name(one), isTick(one) ? one.checked : one.value]);
  sessionStorage.setItem(key(form), JSON.stringify(Object.fromEntries(values)));
});

restoreDrafts(document);
