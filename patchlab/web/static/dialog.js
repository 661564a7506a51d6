// Every form is sent from here, and the server's answer is shown in the one dialog.

import { forgetSent, noteSent, restoreDrafts } from "./drafts.js";
import { fill } from "./live.js";
import { patiently, request } from "./server.js";

export const dialog = document.getElementById("dialog");
// Each is awaited before a dialog is fetched or a form is sent.
export const preparations = [];
let turn = 0; // A later request, or closing the dialog, ends the following of an operation.
let earlier; // The dialog's content before its form was sent, for Back.

async function show({ html }, form) {
  const own = ++turn;
  for (let last; own === turn; ) {
    const answer = new DOMParser().parseFromString(html, "text/html");
    const [go, follow] = [answer.querySelector("[data-go]"), answer.querySelector("[data-follow]")];
    const { operation, ended } = answer.querySelector("[data-operation]")?.dataset ?? {};
    if (operation && form?.matches("[data-draft]") && !last) noteSent(form, operation);
    if (ended !== undefined) await request(`/operations/${operation}/seen`, {});
    if (answer.querySelector("[data-closed]")) return dialog.close();
    if (go) {
      forgetSent(operation);
      document.body.ariaBusy = "true";
      return location.assign(go.dataset.go);
    }
    if (html !== last) {
      fill(dialog, (last = html));
      restoreDrafts(dialog);
      if (!dialog.open) dialog.showModal();
      // Not the first button, or a key that is held down could confirm something.
      if (!dialog.contains(document.activeElement)) (dialog.querySelector("[autofocus]") ?? dialog).focus();
    }
    if (!follow) return;
    ({ html } = await patiently(follow.dataset.follow));
  }
}

const prepare = () => Promise.all(preparations.map((one) => one()));

export async function open(url) {
  await prepare();
  await show(await request(url));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const fields = new FormData(form, event.submitter);
  earlier = dialog.contains(form) && !form.matches(".action, [data-answer]") ? [...dialog.childNodes] : null;
  form.ariaBusy = "true";
  try {
    await prepare();
    show(await request(form.getAttribute("action"), fields), form);
  } finally {
    form.ariaBusy = null;
  }
});

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-dialog]");
  if (opener) {
    earlier = null;
    open(opener.dataset.dialog);
  } else if (target.closest("[data-back]") && earlier) {
    dialog.replaceChildren(...earlier);
    dialog.focus();
  } else if (target.closest("[data-back], [data-close]")) {
    dialog.close();
  }
});

// A form shows again what it would do whenever the choice that data-preview names has changed.
dialog.addEventListener("change", ({ target }) => target.name && target.form?.dataset.preview === target.name && target.form.requestSubmit());

// For an operation that has ended while its dialog was hidden.
document.getElementById("operations").addEventListener("refreshed", ({ target }) => {
  for (const one of target.querySelectorAll("[data-done]")) forgetSent(one.dataset.done);
});

dialog.addEventListener("close", () => turn++);

// A page that the Back button brings out of the browser's cache would still show what was under way.
addEventListener("pageshow", (event) => event.persisted && location.reload());
