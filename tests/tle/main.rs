//! The plain-SQL edition as a trusted language extension, by the manual's recipe.

use harness::manual::example;
use harness::*;

const PLAIN_SQL: &str = include_str!("../../sql/portable/snowflake_id.sql");

fn server_with_pg_tle() -> Server {
    let mut setup = Setup::new("shared_preload_libraries = pg_tle");
    setup.bindir = std::env::var_os("SNOWFLAKE_STOCK_BINDIR").map(Into::into);
    let mut server = setup.init();
    server.start();
    server.connect().run("CREATE ROLE owner LOGIN; ALTER DATABASE postgres OWNER TO owner");
    server
}

#[test]
fn an_ordinary_role_creates_uses_dumps_and_drops_it() {
    let server = server_with_pg_tle();
    server.connect().run("CREATE EXTENSION pg_tle; GRANT pgtle_admin TO owner");
    server.write("snowflake_id.sql", PLAIN_SQL);
    let recipe = example("docs/guides/plain-sql-file.md", "psql tle");
    server.psql("postgres", &format!("\\connect - owner\n{recipe}"));

    let (mut owner, mut app) = (server.connect_as("owner"), server.connect_as("app"));
    owner.run(
        "SELECT snowflake_set_node_id(7);
         CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         SELECT snowflake_partition('events', '1 day');
         CREATE TABLE orders (id serial PRIMARY KEY);
         SELECT snowflake_adopt('orders');
         GRANT ALL ON events TO app",
    );
    app.run("INSERT INTO events DEFAULT VALUES");
    app.expect("SELECT (snowflake_decode(id)).node_id FROM snowflake_poll(NULL::events)", "7");
    app.fails("SELECT snowflake_set_node_id(1)", "42501", "twitter_state");
    owner.expect("SELECT code FROM snowflake_health()", "");
    // New functions would not belong to the extension.
    owner.fails(PLAIN_SQL, "42710", "has the snowflake_id extension");

    // A dump has the node number and the position, although the sequences are the extension's.
    owner.run("SELECT snowflake_advance(snowflake_max_id(now() + interval '1 day'))");
    let last = owner.nextval();
    let dump = output(server.tool("pg_dump").arg("postgres"));
    server.connect().run("CREATE DATABASE restored");
    server.psql("restored", &dump);
    let mut restored = server.connect_to("restored");
    restored.holds(&format!("snowflake_nextval() > {last} AND snowflake_node_id() = 7"));

    owner.run("DROP EXTENSION snowflake_id CASCADE");
    owner.holds("to_regnamespace('snowflake_id') IS NULL AND to_regproc('snowflake_poll') IS NULL");
}
