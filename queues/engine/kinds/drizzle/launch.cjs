// Runs the repository's own drizzle-kit, with its clock held at the time given in milliseconds.
// That way the tool itself writes a `when` above every earlier one.
const fs = require("node:fs");
const path = require("node:path");

const [moment, ...kitArguments] = process.argv.slice(2);

function findKit(folder) {
  const program = path.join(folder, "node_modules", "drizzle-kit", "bin.cjs");
  if (fs.existsSync(program)) return program;
  return folder === path.dirname(folder) ? null : findKit(path.dirname(folder));
}

const kit = findKit(process.cwd());
if (!kit) {
  console.error("drizzle-kit is not installed: no node_modules folder here or above holds it.");
  process.exit(127);
}

const now = () => Number(moment);
globalThis.Date = new Proxy(Date, {
  construct: (real, values, caller) =>
    Reflect.construct(real, values.length ? values : [now()], caller),
  get: (real, name) => (name === "now" ? now : real[name]),
});

process.argv = [process.argv[0], kit, ...kitArguments];
require(kit);
