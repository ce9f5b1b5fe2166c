//! docs/operate/upgrading.md: an owner's restore, a dump of some schemas, and a publication for all tables.

use harness::manual::example;
use harness::*;

const PAGE: &str = "docs/operate/upgrading.md";

#[test]
fn dumps_and_publications() {
    let source = Server::new("wal_level = logical");
    let mut shop = source.add_database("shop");
    shop.run(
        "CREATE SCHEMA sales;
         CREATE TABLE sales.orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
         SELECT snowflake_reserve_node(5)",
    );
    let last = shop.int("INSERT INTO sales.orders DEFAULT VALUES RETURNING id");
    let target = Setup::new("").clock(-HOUR).start();

    an_owner_restores_after_the_grants(&source, &target, last);
    a_dump_of_a_schema_needs_the_extension_named(&source, &target);
    a_subscriber_to_all_tables_needs_the_extension(&source, &target);
}

fn an_owner_restores_after_the_grants(source: &Server, target: &Server, last: i64) {
    let archive = source.dir().join("dump");
    output(source.tool("pg_dump").args(["-Fc", "shop", "-f"]).arg(&archive));
    target.connect_as("shop_owner");
    target.connect().run("CREATE DATABASE shop OWNER shop_owner");
    let mut superuser = target.connect_to("shop");
    let mut restore = target.tool("pg_restore");
    restore.args(["-1", "--no-owner", "-Ushop_owner", "-dshop"]).arg(&archive);

    superuser.run("CREATE EXTENSION snowflake_id");
    let refusal = String::from_utf8(restore.output().unwrap().stderr).unwrap();
    assert!(refusal.contains("permission denied for table node_limit"), "{refusal}");
    superuser.run("DROP EXTENSION snowflake_id");

    superuser.run(&example(PAGE, "sql allow restore"));
    output(&mut restore);
    superuser.run(&example(PAGE, "sql end restore"));
    let mut owner = Db::open(target.config().user("shop_owner").dbname("shop")).unwrap();
    assert!(owner.int("INSERT INTO sales.orders DEFAULT VALUES RETURNING id") > last);
    owner.expect("SELECT node_id FROM snowflake_nodes", "5");
    owner.fails("SELECT setval('snowflake_id.horizon', 0)", "42501", "horizon");
}

fn a_dump_of_a_schema_needs_the_extension_named(source: &Server, target: &Server) {
    let dump = |line: &str| output(source.tool("pg_dump").args(line.split_whitespace().skip(1)));
    let recipe = example(PAGE, "sh schemas");
    assert!(!dump(&recipe.replace("-e snowflake_id", "")).contains("CREATE EXTENSION"));
    let mut db = target.restore("partial", &dump(&recipe));
    db.holds("last_value > 0 FROM snowflake_id.horizon");
    db.run("INSERT INTO sales.orders DEFAULT VALUES");
}

fn a_subscriber_to_all_tables_needs_the_extension(source: &Server, target: &Server) {
    source.connect_to("shop").run(
        "CREATE PUBLICATION everything FOR ALL TABLES;
         CREATE PUBLICATION sales FOR TABLES IN SCHEMA sales",
    );
    target.connect().run("CREATE DATABASE subscriber");
    let mut db = target.connect_to("subscriber");
    db.run("CREATE SCHEMA sales; CREATE TABLE sales.orders (id bigint PRIMARY KEY)");
    let subscribe = |name: &str| {
        let options = "enabled = false, create_slot = false";
        let connection = format!("{} dbname=shop", source.conninfo());
        format!(
            "CREATE SUBSCRIPTION {name} CONNECTION '{connection}' PUBLICATION {name} WITH ({options})"
        )
    };
    db.fails(&subscribe("everything"), "3F000", "snowflake_id");
    db.run(&subscribe("sales"));
    db.run("CREATE EXTENSION snowflake_id");
    db.run(&subscribe("everything"));
}
