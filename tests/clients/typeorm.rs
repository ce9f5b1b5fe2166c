//! TypeORM, which drops and makes the schema for each run of an application's tests.

use crate::project::{Project, numbers};
use crate::recipe;

const SCRIPT: &str = r#"
import assert from "node:assert";
import { DataSource } from "typeorm";
import { Order } from "./order.js";
const db = new DataSource({ type: "postgres", entities: [Order], dropSchema: true, synchronize: true });
await db.initialize();
assert.deepEqual((await db.driver.createSchemaBuilder().log()).upQueries, []);
const rows = await db.getRepository(Order).save([{ item: "a" }, { item: "b" }]);
console.log(rows.map((row) => row.id).join(" "));
await db.destroy();"#;

#[test]
fn drop_schema_and_synchronize() {
    let app = Project::new();
    app.db().run(&recipe("sql own schema"));
    app.write("order.js", &recipe("js typeorm"));
    app.write("script.js", SCRIPT);
    for _ in 0..2 {
        app.assert_stored("orders", &numbers(&app.run("node script.js")));
    }
}
