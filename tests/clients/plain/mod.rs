//! The files of the plain-SQL edition, through tools that may alter them.

use harness::*;

use crate::drivers::java_project;
use crate::liquibase::LIQUIBASE;
use crate::project::Project;

const WHOLE: &str = include_str!("../../../sql/portable/snowflake_id.sql");
const SMALL: &str = include_str!("../../../sql/portable/snowflake_id_key.sql");

const FUNCTIONS: &str = "
    SELECT oid::regprocedure, md5(pg_get_functiondef(oid)) FROM pg_proc
    WHERE proname ~ '^snowflake_' OR pronamespace = to_regnamespace('snowflake_id')";

/// The manual's two lines for a tool.
fn lines_for(tool: &str) -> [String; 2] {
    let page =
        std::fs::read_to_string(manual::root().join("docs/guides/plain-sql-file.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with(&format!("| {tool}")));
    rows.map(|row| row.split('`').nth(1).unwrap().into()).collect::<Vec<_>>().try_into().unwrap()
}

/// `migration` writes a migration that runs a line on the text of `file.sql`, and gives its command.
fn installs_intact_or_refuses(app: &Project, tool: &str, migration: impl Fn(u32, &str) -> String) {
    let [usual, careful] = lines_for(tool);
    app.server.connect().run("CREATE DATABASE direct");
    let (mut db, mut direct) = (app.db(), app.server.connect_to("direct"));

    app.write("file.sql", SMALL);
    app.run(&migration(1, &usual));
    direct.run(SMALL);
    assert_same_lines(&db.run(FUNCTIONS), &direct.run(FUNCTIONS));
    db.holds("snowflake_timestamp(snowflake_nextval()) > now() - interval '1 min'");

    // Alembic refuses this by itself, for want of values for the placeholders that it finds.
    app.write("file.sql", WHOLE);
    let refusal = if tool == "Knex" { "its file was altered" } else { "bind parameter" };
    app.says(&migration(2, &usual), refusal);
    assert_same_lines(&db.run(FUNCTIONS), &direct.run(FUNCTIONS));

    app.run(&migration(2, &careful));
    direct.run(WHOLE);
    assert_same_lines(&db.run(FUNCTIONS), &direct.run(FUNCTIONS));
}

#[test]
fn knex() {
    let app = Project::new();
    app.write("knexfile.js", "export default { client: 'pg', connection: {} };");
    installs_intact_or_refuses(&app, "Knex", |number, line| {
        let migration = format!(
            "import fs from 'node:fs';
             const sql = fs.readFileSync('file.sql', 'utf8');
             export async function up(knex) {{ {line}; }}
             export async function down() {{}}"
        );
        app.write(&format!("migrations/{number}.js"), &migration);
        "knex migrate:latest".into()
    });
}

#[test]
fn alembic() {
    let app = Project::new();
    app.run("alembic init migrations");
    app.edit("alembic.ini", "driver://user:pass@localhost/dbname", "postgresql+psycopg://");
    installs_intact_or_refuses(&app, "Alembic", |number, line| {
        let earlier = if number == 1 { "None" } else { "'r1'" };
        let migration = format!(
            "from alembic import op\nrevision = 'r{number}'\ndown_revision = {earlier}\n\
             sql = open('file.sql').read()\ndef upgrade():\n    {line}\n"
        );
        app.write(&format!("migrations/versions/r{number}.py"), &migration);
        "alembic upgrade head".into()
    });
}

#[test]
fn liquibase() {
    let (app, url) = java_project();
    let [in_xml, in_sql] = lines_for("Liquibase");
    let xml = format!(
        r#"<databaseChangeLog xmlns="http://www.liquibase.org/xml/ns/dbchangelog"
               xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
               xsi:schemaLocation="http://www.liquibase.org/xml/ns/dbchangelog
                   http://www.liquibase.org/xml/ns/dbchangelog/dbchangelog-latest.xsd">
               <changeSet author="you" id="ids">{in_xml}</changeSet>
           </databaseChangeLog>"#
    );
    app.write("snowflake_id.sql", WHOLE);
    app.write("log.xml", &xml);
    app.write("log.sql", &format!("--liquibase formatted sql\n{in_sql}\n{WHOLE}"));
    app.db().run("DROP EXTENSION IF EXISTS snowflake_id CASCADE");
    for log in ["log.xml", "log.sql"] {
        app.run(&format!("{LIQUIBASE} update --url={url} --changelog-file={log}"));
    }
    app.db().expect("SELECT count(*) FROM databasechangelog WHERE exectype = 'EXECUTED'", "2");
    app.db().holds("snowflake_from_base62(snowflake_to_base62(snowflake_id())) > 0");
}

const PGLITE: &str = r#"
import fs from "node:fs";
import { PGlite } from "@electric-sql/pglite";
import { pgcrypto } from "@electric-sql/pglite/contrib/pgcrypto";
const db = new PGlite({ extensions: { pgcrypto } });
const show = async (sql) => console.log(Object.values((await db.exec(sql)).at(-1).rows[0]).join("|"));
await db.exec(fs.readFileSync("small.sql", "utf8"));
await db.exec("SELECT snowflake_set_node_id(7); CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id())");
await show(`INSERT INTO t SELECT FROM generate_series(1, 5000);
            SELECT count(*), min((snowflake_decode(id)).node_id) FROM t
            WHERE snowflake_during(id, now() - interval '1 min', now() + interval '1 min')`);
await db.exec(fs.readFileSync("whole.sql", "utf8"));
await show("SELECT count(*) FROM snowflake_poll(NULL::t, max_rows => 10)");
await show(`CREATE EXTENSION pgcrypto;
            SELECT snowflake_to_base62(snowflake_decrypt(snowflake_encrypt(61, sha256('')), sha256('')))`);
await show(`CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY RANGE (id); SELECT snowflake_partition('p', '1 day');
            INSERT INTO p DEFAULT VALUES RETURNING true`);
await show(`CREATE TABLE s (id serial PRIMARY KEY); SELECT snowflake_adopt('s');
            INSERT INTO s DEFAULT VALUES RETURNING id > 1e15`);
await show("SELECT count(*) FROM snowflake_health()");
await db.close();"#;

#[test]
fn pglite() {
    let app = Project::new();
    for (name, text) in [("small.sql", SMALL), ("whole.sql", WHOLE), ("script.js", PGLITE)] {
        app.write(name, text);
    }
    assert_eq!(app.run("node script.js"), "5000|7\n10\n0000000000z\ntrue\ntrue\n0");
}

const POSTGRAPHILE: &str = r#"
import pg from "pg";
import { graphql } from "graphql";
import { createPostGraphileSchema, withPostGraphileContext } from "postgraphile";
const pgPool = new pg.Pool();
const schema = await createPostGraphileSchema(pgPool, "public");
const source = 'mutation { createOrder(input: { order: { item: "tea" } }) { order { id } } }';
const result = await withPostGraphileContext({ pgPool }, (context) => graphql(schema, source, null, context));
console.log(result.errors ?? result.data.createOrder.order.id);
await pgPool.end();"#;

#[test]
fn postgraphile() {
    let app = Project::new();
    app.db().run(WHOLE);
    app.db().run("CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_id(), item text)");
    app.write("script.js", POSTGRAPHILE);
    app.assert_stored("orders", &[app.run("node script.js").parse().unwrap()]);
}
