//! The guarantee travels with logical copies and upgrades, onto slow clocks.

use harness::*;

use crate::Seen;

const TABLE: &str = "
    CREATE TABLE t (
        id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
        small bigint UNIQUE DEFAULT snowflake_nextval('js53'),
        own bigint UNIQUE DEFAULT snowflake_nextval('time=40 sequence=9 worker=3 unit=7ms epoch=2021-02-03T04:05:06.789+08:00'),
        made timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
        layout snowflake_layout DEFAULT 'discord',
        n serial);
    INSERT INTO t SELECT FROM generate_series(1, 100)";

fn insert_stays_in_order(db: &mut Db) {
    db.run("INSERT INTO t SELECT FROM generate_series(1, 100)");
    for column in ["id", "small", "own"] {
        db.holds(&format!("array_agg(n ORDER BY {column}) = array_agg(n ORDER BY n) FROM t"));
    }
    db.expect("SELECT DISTINCT layout FROM t", "discord");
}

#[test]
fn an_ordinary_owners_dump_restores_onto_a_slow_clock() {
    let (source, mut seen) =
        (Server::new("DateStyle = 'German'\ntimezone = 'Asia/Tokyo'"), Seen::default());
    let mut owner = source.connect_as("owner");
    source.connect().run("ALTER DATABASE postgres OWNER TO owner");
    owner.run(TABLE);
    seen.draw(&mut owner);
    let dump = output(source.tool("pg_dump").args(["-Uowner", "--no-owner", "postgres"]));

    let target = Setup::new("").clock(-DAY).start();
    let mut db = target.restore("restored", &dump);
    insert_stays_in_order(&mut db);
    seen.draw(&mut db);
    let default = "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef ORDER BY adnum";
    assert_eq!(db.run(default), owner.run(default));
}

#[test]
fn a_restore_is_noticed_by_a_connection_that_is_already_generating() {
    let (source, mut seen) = (Server::new(""), Seen::default());
    seen.draw(&mut source.connect());
    let archive = source.dir().join("dump");
    output(source.tool("pg_dump").args(["-Fc", "postgres", "-f"]).arg(&archive));

    // Behind its own counter, so that no move of the horizon is due.
    let target = Setup::new("").clock(-HOUR).start();
    let mut db = target.connect();
    db.nextval();
    target.set_clock(-DAY);
    db.nextval();
    output(target.tool("pg_restore").args(["--single-transaction", "-dpostgres"]).arg(&archive));
    seen.draw(&mut db);
}

#[test]
fn a_template_carries_its_horizon() {
    let (source, mut seen) = (Server::new(""), Seen::default());
    source.connect().run(TABLE);
    seen.draw(&mut source.connect());
    let target = Setup::new("").clock(-DAY).start();
    target.psql("template1", &source.dump("postgres"));
    target.connect().run("CREATE DATABASE copy TEMPLATE template1");
    insert_stays_in_order(&mut target.connect_to("copy"));
    for database in ["copy", "template1", "copy"] {
        seen.draw(&mut target.connect_to(database));
    }
}

/// From the oldest server at hand, which `make test` takes to be the same one.
#[test]
fn pg_upgrade_carries_the_horizon() {
    let mut old =
        Setup { bindir: Some(bindir("SNOWFLAKE_OLD_BINDIR")), ..Setup::default() }.start();
    let mut seen = Seen::default();
    old.connect().run(&format!("{TABLE}; SELECT snowflake_reserve_node(5)"));
    seen.draw(&mut old.connect());
    // 15.20 marks every column with the option pg_attver. 18.6 doesn't know it, and can upgrade no
    // table that has it, with or without this extension.
    old.connect().run("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL");
    old.stop();

    let mut new = Setup::new("").clock(-HOUR).init();
    new.start();
    new.stop();
    let mut upgrade = new.tool("pg_upgrade");
    upgrade.arg("--no-sync").arg("-b").arg(old.bindir()).arg("-d").arg(old.data());
    output(upgrade.arg("-B").arg(new.bindir()).arg("-D").arg(new.data()));
    new.start();
    let mut db = new.connect();
    insert_stays_in_order(&mut db);
    seen.draw(&mut db);
    db.expect("SELECT node_id FROM snowflake_nodes", "5");
    new.connect_as("app").fails("SELECT snowflake_nextval_as(1)", "42501", "");
}

#[test]
fn a_restore_changes_no_value_that_was_computed_from_an_id_without_a_time() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (id bigint, old_created timestamptz,
             created timestamptz NOT NULL GENERATED ALWAYS AS (coalesce(snowflake_timestamp(id), old_created)) STORED);
         CREATE TABLE p (id bigint, old_created timestamptz)
             PARTITION BY RANGE (coalesce(snowflake_timestamp(id), old_created));
         CREATE TABLE recent PARTITION OF p FOR VALUES FROM ('2020-01-01Z') TO (MAXVALUE);
         INSERT INTO t VALUES (42, '2024-05-06Z'); INSERT INTO p VALUES (42, '2024-05-06Z')",
    );
    let rows = "SELECT * FROM t, recent";
    server.restore("restored", &server.dump("postgres")).expect(rows, &db.run(rows));
}
