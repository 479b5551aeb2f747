// What `prisma migrate deploy` does, with the WebAssembly build of its schema engine.
// Usage: prisma_deploy.mjs NODE_MODULES FOLDER. The PG variables name the database.
import fs from "node:fs";
import { createRequire } from "node:module";

const [modules, baseDir] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const { PrismaPg } = require("@prisma/adapter-pg");
const { bindMigrationAwareSqlAdapterFactory } = require("@prisma/driver-adapter-utils");

const build = `${modules}/@prisma/schema-engine-wasm/schema_engine_bg`;
const bindings = await import(`${build}.js`);
const imports = { "./schema_engine_bg.js": bindings };
const { instance } = await WebAssembly.instantiate(fs.readFileSync(`${build}.wasm`), imports);
bindings.__wbg_set_wasm(instance.exports);
instance.exports.__wbindgen_start();

// This adapter cuts a script at each semicolon. The native engine's own driver does not.
class Driver extends PrismaPg {
  async connect() {
    const adapter = await super.connect();
    adapter.executeScript = async (sql) => void (await adapter.underlyingDriver().query(sql));
    return adapter;
  }
}

const read = (path) => fs.readFileSync(`${baseDir}/${path}`, "utf8");
const migrationDirectories = fs
  .readdirSync(baseDir)
  .filter((path) => !path.endsWith(".toml"))
  .map((path) => ({
    path,
    migrationFile: {
      path: "migration.sql",
      content: { tag: "ok", value: read(`${path}/migration.sql`) },
    },
  }));
const lockfile = { path: "migration_lock.toml", content: 'provider = "postgresql"' };
const adapter = bindMigrationAwareSqlAdapterFactory(new Driver({ max: 1 }));
const engine = await bindings.SchemaEngine.new({ datamodels: undefined }, () => {}, adapter);
const { appliedMigrationNames } = await engine.applyMigrations({
  migrationsList: { baseDir, lockfile, shadowDbInitScript: "", migrationDirectories },
  filters: { externalTables: [], externalEnums: [] },
});
console.log(appliedMigrationNames.join("\n"));
process.exit(0);
