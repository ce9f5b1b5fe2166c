//! Prisma, with the WebAssembly schema engine that its npm packages hold.
//!
//! The native engine is a separate download, and in 6.19 `migrate dev` fails without it. So these
//! tests take that command's steps one by one: `migrate diff` replays the migrations in a shadow
//! database and compares it with the model, and `migrate deploy` applies the result.

use crate::project::{Project, numbers};
use crate::recipe;

/// With this engine and the client's `engineType`, Prisma downloads nothing.
const CONFIG: &str = r#"
import { PrismaPg } from "@prisma/adapter-pg";
import { ColumnTypeEnum } from "@prisma/driver-adapter-utils";

const [CHAR, NAME, TEXT] = [18, 19, 25];
const CATALOG_TYPES = { [CHAR]: ColumnTypeEnum.Character, [NAME]: ColumnTypeEnum.Text };

class Adapter extends PrismaPg {
  // The stock adapter refuses two types that the engine reads from the catalogs.
  async connect() {
    const db = await super.connect();
    const stockQuery = db.queryRaw;
    db.queryRaw = async (query) => {
      const { fields, rows } = await db.performIO(query);
      const asText = fields.map((f) => (f.dataTypeID in CATALOG_TYPES ? { ...f, dataTypeID: TEXT } : f));
      const result = await stockQuery.call({ performIO: async () => ({ fields: asText, rows }) }, query);
      result.columnTypes = fields.map((f, i) => CATALOG_TYPES[f.dataTypeID] ?? result.columnTypes[i]);
      return result;
    };
    return db;
  }

  // The stock adapter drops its shadow database while still connected. These go with the server.
  async connectToShadowDb() {
    const database = `shadow_${crypto.randomUUID()}`;
    const db = await this.connect();
    await db.executeScript(`CREATE DATABASE "${database}"`);
    await db.dispose();
    return new Adapter({ ...this.config, database }).connect();
  }
}

export default {
  experimental: { adapter: true },
  engine: "js",
  schema: "schema.prisma",
  adapter: async () => new Adapter({ allowExitOnIdle: true }),
};"#;

const PREAMBLE: &str = r#"
generator client {
  provider   = "prisma-client-js"
  engineType = "client"
  output     = "client"
}
datasource db {
  provider = "postgresql"
  url      = env("DATABASE_URL")
}
"#;

const INSERT: &str = r#"
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "./client/index.js";
const db = new PrismaClient({ adapter: new PrismaPg({}) });
for (const item of ["a", "b"]) {
  const { id } = await db.order.create({ data: { item } });
  console.log(String((await db.order.findUniqueOrThrow({ where: { id } })).id));
}
await db.$disconnect();"#;

const NO_CHANGE: &str = "This is an empty migration";

fn project(model: &str) -> Project {
    let app = Project::new();
    app.write("prisma.config.js", CONFIG);
    app.write("insert.js", INSERT);
    app.write("migrations/migration_lock.toml", r#"provider = "postgresql""#);
    app.write("migrations/0/migration.sql", "CREATE EXTENSION IF NOT EXISTS snowflake_id;");
    set_model(&app, model);
    app.write("migrations/1/migration.sql", &next_migration(&app));
    app.run("prisma migrate deploy");
    app
}

fn set_model(app: &Project, model: &str) {
    app.write("schema.prisma", &format!("{PREAMBLE}{model}"));
}

fn next_migration(app: &Project) -> String {
    let diff = "prisma migrate diff --from-migrations migrations --script --output next.sql";
    app.run(&format!("{diff} --to-schema-datamodel schema.prisma"));
    app.read("next.sql")
}

#[track_caller]
fn assert_next_migration_has(app: &Project, words: &str) {
    let migration = next_migration(app);
    assert!(migration.contains(words), "{migration}");
}

fn assert_inserts_work(app: &Project) {
    app.run("prisma generate --no-hints");
    app.assert_stored("orders", &numbers(&app.run("node insert.js")));
}

#[test]
fn a_new_table() {
    let app = project(&recipe("prisma"));
    assert_next_migration_has(&app, NO_CHANGE);
    app.says("prisma db push --skip-generate", "already in sync");
    assert_inserts_work(&app);

    // What the page warns of.
    app.edit("schema.prisma", "('js53'::text)::snowflake_layout", "'js53'");
    assert_next_migration_has(&app, "SET DEFAULT snowflake_id('js53')");
}

#[test]
fn an_adopted_table() {
    let model = recipe("prisma");
    let key = r#"BigInt @id @default(dbgenerated("snowflake_id()"))"#;
    let serial_model = model.replace(key, "Int @id @default(autoincrement())");
    let app = project(&serial_model);

    // Prisma's own SQL for the change would leave the key with no default.
    set_model(&app, &model);
    assert_next_migration_has(&app, "DROP DEFAULT");

    app.write("migrations/2/migration.sql", &recipe("sql prisma adopt"));
    app.run("prisma migrate deploy");
    assert_next_migration_has(&app, NO_CHANGE);
    assert_inserts_work(&app);

    // What the page warns of.
    set_model(&app, &serial_model);
    assert_next_migration_has(&app, "CREATE SEQUENCE");
}
