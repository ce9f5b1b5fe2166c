//! MikroORM's schema update, with the option from the table of other tools.

use crate::project::{Project, numbers};

const OPTION: &str = r#"schemaGenerator: { ignoreSchema: ["snowflake_id"] }"#;

const SCRIPT: &str = r#"
import assert from "node:assert";
import { EntitySchema, MikroORM } from "@mikro-orm/postgresql";
const Order = new EntitySchema({
  name: "orders",
  properties: {
    id: { type: "bigint", primary: true, autoincrement: false, defaultRaw: "snowflake_id()" },
    item: { type: "text" },
  },
});
const orm = await MikroORM.init({ entities: [Order], dbName: "shop", host: process.env.PGHOST, OPTION });
await orm.schema.updateSchema();
assert.equal((await orm.schema.getUpdateSchemaSQL()).trim(), "");
const manager = orm.em.fork();
const orders = ["a", "b"].map((item) => manager.create(Order, { item }));
await manager.flush();
console.log(orders.map((order) => order.id).join(" "));
await orm.close();"#;

#[test]
fn a_schema_update_leaves_the_extension_alone() {
    let page = harness::manual::root().join("docs/guides/applications.md");
    assert!(std::fs::read_to_string(page).unwrap().contains(OPTION));
    let app = Project::new();
    app.db().run("CREATE EXTENSION snowflake_id");
    app.write("script.js", &SCRIPT.replace("OPTION", OPTION));
    app.assert_stored("orders", &numbers(&app.run("node script.js")));

    // What the page warns of.
    app.edit("script.js", OPTION, "");
    app.says("node script.js", "because extension snowflake_id requires it");
}
