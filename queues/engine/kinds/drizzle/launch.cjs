// Runs the repository's own drizzle-kit with its clock held, so that the tool itself writes a
// `when`, and any time prefix, above all earlier ones. Both are given in milliseconds.
const fs = require("node:fs");
const path = require("node:path");

const [when, prefix, ...kitArguments] = process.argv.slice(2);

function findKit(folder) {
  const program = ["bin.cjs", "bin.js"]
    .map((name) => path.join(folder, "node_modules", "drizzle-kit", name))
    .find((file) => fs.existsSync(file));
  if (program) return program;
  return folder === path.dirname(folder) ? null : findKit(path.dirname(folder));
}

const kit = findKit(process.cwd());
if (!kit) {
  console.error("drizzle-kit is not installed: no node_modules folder here or above holds it.");
  process.exit(127);
}

// The tool takes `when` from a date's value, and a prefix from its text or from Date.now().
const RealDate = Date;
const heldDate = () =>
  Object.assign(new RealDate(Number(when)), {
    toISOString: () => new RealDate(Number(prefix)).toISOString(),
  });
globalThis.Date = new Proxy(RealDate, {
  construct: (real, values, caller) =>
    values.length ? Reflect.construct(real, values, caller) : heldDate(),
  get: (real, name) => (name === "now" ? () => Number(prefix) : real[name]),
});

// A snapshot that moves in the chain keeps its id, so that those after it can stay as they are.
const heldId = process.env.DRIZZLE_SNAPSHOT_ID;
if (heldId) {
  require("node:crypto").randomUUID = () => heldId;
  require("node:module").syncBuiltinESMExports();
}

process.argv = [process.argv[0], kit, ...kitArguments];
if (kit.endsWith(".cjs")) require(kit);
else import(require("node:url").pathToFileURL(kit));
