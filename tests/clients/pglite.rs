//! docs/guides/testing.md: an application's test on PGlite.

use std::fs;

use harness::manual::{example, root};

use crate::project::Project;

const TEST: &str = r#"
import { db } from "./database.js";
await db.exec("CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_id(), item text)");
await db.exec("INSERT INTO orders VALUES (1, 'fixture'), (DEFAULT, 'new')");
const { rows } = await db.query(process.env.QUERY);
console.log(rows.map((row) => row.item).join(" "));
await db.close();"#;

#[test]
fn the_recipe_for_tests() {
    let (app, page) = (Project::new(), "docs/guides/testing.md");
    fs::copy(root().join("sql/portable/snowflake_id.sql"), app.path("snowflake_id.sql")).unwrap();
    app.write("database.js", &example(page, "js pglite"));
    app.write("test.js", TEST);
    let mut node = app.command("node test.js");
    assert_eq!(harness::output(node.env("QUERY", example(page, "sql recent"))), "new");
}
