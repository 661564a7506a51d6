// Talking to the server, and saying when it cannot be reached.

const banner = document.getElementById("connection");

export class Unreachable extends Error {}

function report(problem) {
  const wasLost = !banner.hidden;
  banner.hidden = !problem;
  if (problem) {
    if (banner.textContent !== problem) banner.textContent = problem;
    throw new Unreachable(problem);
  }
  if (wasLost) document.dispatchEvent(new Event("reconnected"));
}

// With fields it is a POST. Only a GET is given up on, since a POST may have done its work.
export async function request(url, fields, keepalive = false) {
  const options = fields
    ? { method: "POST", body: new URLSearchParams(fields), keepalive }
    : { signal: AbortSignal.timeout(30000) };
  let response, text;
  try {
    response = await fetch(url, { ...options, headers: { "Patchlab-Part": "1" } });
    text = await response.text();
  } catch {
    report("The connection to Patchlab is lost, so this page may be out of date. Trying again. Your labs go on.");
  }
  report([401, 403].includes(response.status) ? `This page's login has ended. ${text}` : null);
  const isHtml = response.headers.get("Content-Type")?.startsWith("text/html");
  return { status: response.status, ok: response.ok, html: isHtml ? text : element("p", {}, text).outerHTML };
}

// Waits until the server answers.
export async function patiently(url) {
  for (;;) {
    try {
      return await request(url);
    } catch {
      await sleep(1500);
    }
  }
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The banner has said what is wrong.
addEventListener("unhandledrejection", (event) => event.reason instanceof Unreachable && event.preventDefault());
