// Runs `prisma migrate diff` in a scratch folder that holds `schema/` and `migrations/`.
// Prisma gets a config and an environment made here, so it learns of no database but the shadow.
// With `--locate`, this only says why it could not.
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

function giveUp(reason) {
  console.log(`cannot compare: ${reason}`);
  process.exit(3);
}

function findManifest(folder) {
  const manifest = path.join(folder, "node_modules", "prisma", "package.json");
  if (fs.existsSync(manifest)) return fs.realpathSync(manifest);
  return folder === path.dirname(folder) ? null : findManifest(path.dirname(folder));
}

function findEngine(manifest) {
  const named = process.env.PRISMA_SCHEMA_ENGINE_BINARY;
  if (named) return fs.existsSync(named) ? path.resolve(named) : null;
  const folder = path.dirname(createRequire(manifest).resolve("@prisma/engines/package.json"));
  const name = fs.readdirSync(folder).find((file) => /^schema-engine-(?!.*\.(sha256|gz))/.test(file));
  return name && path.join(folder, name);
}

const manifest = findManifest(process.cwd()) ?? giveUp("Prisma is not installed");
const major = parseInt(require(manifest).version);
if (major < 6) giveUp("Prisma is older than version 6");
const engine = findEngine(manifest) ?? giveUp("Prisma's schema engine is not installed");
if (process.argv[2] === "--locate") process.exit(0);

process.chdir(__dirname);
const { provider, socket, tables, enums } = JSON.parse(fs.readFileSync("request.json"));
const urlOf = (name) =>
  provider === "sqlite"
    ? `file:${path.resolve(name)}.db`
    : `postgresql://postgres@localhost:5432/${name}?host=${socket}`;
// Prisma wants a main database that is not the shadow. It does not open it.
const [url, shadowDatabaseUrl] = [urlOf("unused"), urlOf("postgres")];

for (const name of fs.readdirSync("schema")) {
  const file = path.join("schema", name);
  const text = fs.readFileSync(file, "utf8").replace(
    /^([ \t]*)(url|directUrl|shadowDatabaseUrl)\s*=.*/gm,
    (_line, indent, key) =>
      `${indent}${key} = ${JSON.stringify(key === "shadowDatabaseUrl" ? shadowDatabaseUrl : url)}`,
  );
  fs.writeFileSync(file, text);
}

// Stops Prisma's search for the project's own settings.
fs.writeFileSync("package.json", "{}");
let options = ["--to-schema-datamodel", "schema", "--shadow-database-url", shadowDatabaseUrl];
if (major > 6) {
  const config = { schema: "schema", datasource: { url, shadowDatabaseUrl } };
  if (tables.length || enums.length) {
    config.experimental = { externalTables: true };
    config.tables = { external: tables };
    config.enums = { external: enums };
  }
  fs.writeFileSync("prisma.config.mjs", `export default ${JSON.stringify(config)};\n`);
  options = ["--to-schema", "schema", "--config", "prisma.config.mjs"];
}

const cli = path.join(path.dirname(manifest), "build", "index.js");
const argv = [cli, "migrate", "diff", "--exit-code", "--from-migrations", "migrations", ...options];
const env = {
  PATH: process.env.PATH,
  HOME: __dirname,
  TMPDIR: __dirname,
  NO_COLOR: "1",
  CHECKPOINT_DISABLE: "1",
  PRISMA_SCHEMA_ENGINE_BINARY: engine,
  // Prisma 6 downloads any engine that is not named, although a diff runs only the one above.
  PRISMA_QUERY_ENGINE_LIBRARY: engine,
  PRISMA_QUERY_ENGINE_BINARY: engine,
};
process.exit(spawnSync(process.execPath, argv, { env, stdio: "inherit" }).status ?? 1);
