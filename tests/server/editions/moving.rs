//! The manual's recipe for moving a database between the editions.

use harness::manual::example;
use harness::*;

use super::{Edition, PLAIN_SQL, TABLE, insert_stays_in_order};

const PAGE: &str = "docs/guides/plain-sql.md";

/// Runs the recipe with the programs of `tools`.
fn move_database(tools: &Server, source: &str, target: &str) {
    let path = format!("{}:/usr/bin:/bin", tools.bindir().display());
    let mut shell = program("/bin/sh");
    shell.env("PATH", path).env("SOURCE", source).env("TARGET", target).current_dir(tools.dir());
    output(shell.arg("-c").arg(example(PAGE, "sh move")));
}

#[test]
fn to_the_extension_and_back_with_ever_slower_clocks() {
    let first = Edition::PlainSql.server(Setup::new("").clock(0.0));
    let mut db = first.connect_as("owner");
    db.run(&format!(
        "{TABLE};
         CREATE VIEW recent AS SELECT id FROM t WHERE snowflake_during(id, '2026-01-01', 'infinity');
         CREATE FUNCTION snowflake_day(id bigint) RETURNS date RETURN snowflake_timestamp(id)::date;
         REVOKE EXECUTE ON FUNCTION snowflake_set_node_id FROM PUBLIC"
    ));
    insert_stays_in_order(&mut db);

    let second = Edition::Extension.server(Setup::new("").clock(-HOUR));
    move_database(&second, &format!("{} user=owner", first.conninfo()), &second.conninfo());
    let mut db = second.connect();
    insert_stays_in_order(&mut db);
    db.run(
        "CREATE TABLE adopted (id serial PRIMARY KEY); SELECT snowflake_adopt('adopted', layout => 'js53');
         GRANT SELECT ON snowflake_status TO owner; GRANT EXECUTE ON FUNCTION snowflake_check TO owner",
    );

    // Back to the first server, which may be of an older version than the programs.
    first.set_clock(-DAY);
    first.connect().run("CREATE DATABASE third OWNER owner");
    let third = format!("{} user=owner dbname=third", first.conninfo());
    let mut db = Db::open(&third.parse().unwrap()).unwrap();
    db.run(PLAIN_SQL);
    move_database(&second, &second.conninfo(), &third);
    insert_stays_in_order(&mut db);
    db.run("INSERT INTO adopted DEFAULT VALUES");
    db.expect("SELECT count(snowflake_day(id)) FROM recent", "1800");
}
