//! Drizzle, through both of drizzle-kit's ways to migrate.

use crate::project::{Project, numbers};
use crate::recipe;

const EXTENSION: &str = "CREATE EXTENSION IF NOT EXISTS snowflake_id";

const INSERT: &str = r#"
import { drizzle } from "drizzle-orm/node-postgres";
import { orders } from "./schema.js";
const db = drizzle(process.env.DATABASE_URL);
const rows = await db.insert(orders).values([{ item: "a" }, { item: "b" }]).returning();
console.log(rows.map((row) => row.id).join(" "));
await db.$client.end();"#;

#[test]
fn push_generate_and_migrate() {
    let app = Project::new();
    app.write("drizzle.config.js", &recipe("js drizzle config"));
    app.write("schema.js", &recipe("js drizzle schema"));
    app.write("insert.js", INSERT);
    let inserts_work = || app.assert_stored("orders", &numbers(&app.run("node insert.js")));

    app.db().run(EXTENSION);
    app.says("drizzle-kit push", "Changes applied");
    app.says("drizzle-kit push", "No changes detected");
    inserts_work();

    // A test database is built from the migrations alone.
    app.server.connect().run("DROP DATABASE shop WITH (FORCE)");
    app.server.connect().run("CREATE DATABASE shop");
    app.run("drizzle-kit generate --custom --name extension");
    app.write("drizzle/0000_extension.sql", EXTENSION);
    app.run("drizzle-kit generate");
    app.run("drizzle-kit migrate");
    app.says("drizzle-kit generate", "No schema changes");
    app.says("drizzle-kit push", "No changes detected");
    inserts_work();

    app.db().run(
        "CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_id()) PARTITION BY RANGE (id);
         SELECT snowflake_partition('events', '1 day', ahead => '1 day');
         INSERT INTO events DEFAULT VALUES",
    );
    app.says("drizzle-kit push", "No changes detected");

    // What the page warns of.
    app.edit("drizzle.config.js", r#", "!events_[0-9]*""#, "");
    app.says("drizzle-kit push", "You're about to delete events_");
    app.db().run("DROP TABLE events");
    app.edit("drizzle.config.js", "tablesFilter", "// tablesFilter");
    app.says("drizzle-kit push", "because extension snowflake_id requires it");
}
