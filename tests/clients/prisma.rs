//! Prisma, as far as its npm packages go.
//!
//! The native engine behind `migrate dev` is a separate download. The WebAssembly engine that is in
//! the packages writes migrations, but in 6.19 it can't read PostgreSQL's catalogs. So this test
//! applies the migration itself, and compares the defaults as Prisma does: as text.

use crate::project::{Project, numbers};
use crate::recipe;

/// With this engine and the client's `engineType`, Prisma downloads nothing.
const CONFIG: &str = r#"
import { PrismaPg } from "@prisma/adapter-pg";
export default {
  experimental: { adapter: true },
  engine: "js",
  schema: "schema.prisma",
  adapter: async () => new PrismaPg({}),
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

#[test]
fn a_new_table_and_an_adopted_one() {
    let (app, model) = (Project::new(), recipe("prisma"));
    app.write("prisma.config.js", CONFIG);
    app.write("insert.js", INSERT);
    app.write("schema.prisma", &format!("{PREAMBLE}{model}"));
    app.write("serial.prisma", &format!("{PREAMBLE}{model}"));
    let key = r#"BigInt @id @default(dbgenerated("snowflake_id()"))"#;
    app.edit("serial.prisma", key, "Int @id @default(autoincrement())");
    app.run("prisma generate --no-hints");

    let first_migration = |schema: &str| {
        let diff = "prisma migrate diff --from-empty --script --output migration.sql";
        app.run(&format!("{diff} --to-schema-datamodel {schema}"));
        app.read("migration.sql")
    };
    let created = first_migration("schema.prisma");
    let adopted = first_migration("serial.prisma") + &recipe("sql prisma adopt");

    let spelt: Vec<&str> = model.split("dbgenerated(\"").skip(1).map(until_quote).collect();
    let defaults = "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                    WHERE adrelid = 'orders'::regclass ORDER BY adnum";
    for migrations in [created, adopted] {
        let mut db = app.db();
        db.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE EXTENSION snowflake_id");
        db.run(&migrations);
        db.expect(defaults, &spelt.join("\n"));
        app.assert_stored("orders", &numbers(&app.run("node insert.js")));
    }
}

fn until_quote(text: &str) -> &str {
    text.split_once('"').unwrap().0
}
