// A reporter for `node --test` that writes Jest's JSON. Node's own JUnit does not say which file a test is in.
const path = require("path");
const { fileURLToPath } = require("url");

module.exports = async function* (events) {
  const files = new Map();
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const name = data.file?.startsWith("file:") ? fileURLToPath(data.file) : data.file || "";
    if (!files.has(name)) files.set(name, { name, status: "passed", message: "", assertionResults: [] });
    const { error, type: kind } = data.details;
    const message = error ? String(error.cause?.stack ?? error.message) : "";
    const status = data.skip || data.todo ? "pending" : error ? "failed" : "passed";

    if (data.nesting === 0 && path.resolve(data.name) === name) {
      Object.assign(files.get(name), { status, message }); // The file itself, as when it does not load.
    } else if (kind !== "suite" || (error && error.failureType !== "subtestsFailed")) {
      const ancestorTitles = titles.slice(0, data.nesting);
      files.get(name).assertionResults.push({ title: data.name, ancestorTitles, status, failureMessages: [message] });
    }
  }
  yield JSON.stringify({ testResults: [...files.values()] }, (_, value) => value?.toWellFormed?.() ?? value);
};
