// Node loads this into every process. If that is a test runner, it gets the flags that make it write its results.
const path = require("path");

const file = `${process.env.PATCHLAB_RESULTS}/${Date.now()}-${process.pid}`;
const mocha = ["--reporter=xunit", `--reporter-option=output=${file}.xml`];
const flags = new Map([
  ["jest", ["--json", `--outputFile=${file}.jest`]],
  ["vitest", ["--reporter=default", "--reporter=junit", `--outputFile.junit=${file}.xml`]],
  ["mocha", mocha],
  ["_mocha", mocha],
]).get(path.basename(process.argv[1] || "").replace(/\.[cm]?js$/, ""));

if (flags && process.argv[1].includes("/node_modules/") && !process.env.PATCHLAB_RUNNER) {
  process.env.PATCHLAB_RUNNER = "node"; // Its workers, and any runner that a test starts, are left alone.
  const dashes = process.argv.indexOf("--");
  process.argv.splice(dashes < 0 ? process.argv.length : dashes, 0, ...flags);
}
