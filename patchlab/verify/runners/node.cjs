// Node loads this into every process. If that is a test runner, it gets the flags that make it write its results.
const path = require("path");

const mocha = (run) => ["--reporter=xunit", `--reporter-option=output=${run}/results.xml`];
const name = path.basename(process.argv[1] || "").replace(/\.[cm]?js$/, "");
const flags = new Map([
  ["jest", (run) => ["--json", `--outputFile=${run}/results.jest`]],
  ["vitest", (run) => ["--reporter=default", "--reporter=junit", `--outputFile.junit=${run}/results.xml`]],
  ["mocha", mocha],
  ["_mocha", mocha],
]).get(name);

if (flags && process.argv[1].includes("/node_modules/") && process.env.PATCHLAB_RESULTS && !process.env.PATCHLAB_RUNNER) {
  const { spawnSync } = require("child_process");
  const env = { ...process.env };
  const record = (...words) => spawnSync("/bin/sh", [`${__dirname}/record.sh`, ...words], { env, encoding: "utf8" });
  const run = record("begin", name, ...process.argv.slice(2)).stdout.trim();

  process.env.PATCHLAB_RUNNER = "node"; // Its workers, and any runner that a test starts, are left alone.
  const dashes = process.argv.indexOf("--");
  process.argv.splice(dashes < 0 ? process.argv.length : dashes, 0, ...flags(run));

  // Jest and Mocha set their exit code in a listener, so this must come after all of those.
  const emit = process.emit;
  process.emit = function (event, ...values) {
    const heard = emit.call(this, event, ...values);
    if (event === "exit") process.exitCode = record("end", run, String(process.exitCode ?? values[0] ?? 0)).status ?? 1;
    return heard;
  };
}
