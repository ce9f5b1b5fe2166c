//! The plain-SQL edition's layouts: generating in each, and calls that leave theirs out.

use harness::*;

use super::Edition;

const WEB: &str = "CREATE TABLE web (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'))";
const CHAT: &str = "CREATE TABLE chat (id bigint PRIMARY KEY DEFAULT snowflake_nextval('discord'))";

/// A table of the default layout, with each kind of definition that reads its time.
const TIMED: &str = "
    CREATE TABLE t (
        id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
        made timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
        CONSTRAINT recent CHECK (snowflake_timestamp(id) > '2020-01-01Z'));
    CREATE INDEX by_time ON t (snowflake_timestamp(id))";

#[test]
fn it_generates_in_every_layout_whose_tick_is_a_millisecond() {
    let server = Edition::PlainSql.server(Setup::new("").clock(0.0));
    let mut db = server.connect_as("owner");
    let presets =
        "twitter leaf js53 discord instagram pgedge shardingsphere snowid tsid clickhouse";
    let specs = (0..14)
        .map(|bits| format!("time=41 worker=5 sequence={bits} epoch=2020-01-01"))
        .chain(["time=41 sequence=12 worker=2 datacenter=3 epoch=2020-01-01".into()]);
    let layouts: Vec<String> = presets.split(' ').map(String::from).chain(specs).collect();
    let mut draw = |layout: &str, node: u32, time: &str| {
        db.run(&format!("SELECT snowflake_set_node_id({node})"));
        server.freeze_clock(time);
        let ids = db.draw(&format!("snowflake_nextval('{layout}')"), 300);
        assert_ascending(&ids);
        db.holds(&format!(
            "every(node_id = {node}) AND min(generated_at) = '{time}Z'
             FROM unnest(ARRAY{ids:?}) AS id, snowflake_decode(id, '{layout}')"
        ));
    };
    draw("mastodon", 0, "2029-01-01 00:00:00");
    for (minute, layout) in layouts.iter().enumerate() {
        draw(layout, 21, &format!("2030-01-01 00:{minute:02}:00"));
    }
    db.fails("SELECT snowflake_nextval('mastodon')", "22003", "node number 21 does not fit");
    db.run("CREATE TABLE slow (id bigint DEFAULT snowflake_nextval('sonyflake'))");
    db.fails("INSERT INTO slow DEFAULT VALUES", "0A000", "unit=1ms");
    db.fails("SELECT snowflake_nextval('time=41 sequence=12')", "22023", "epoch=2025-01-01");
}

#[test]
fn a_call_is_refused_wherever_it_is_stored_and_a_dump_still_restores() {
    let server = Edition::PlainSql.server(Setup::new(""));
    let (mut db, mut app) = (server.connect_as("owner"), server.connect_as("app"));
    db.run(
        "CREATE TABLE web (id bigint PRIMARY KEY);
         GRANT ALL ON web TO app; ALTER TABLE web ENABLE ROW LEVEL SECURITY;
         CREATE POLICY old ON web USING (id < snowflake_min_id(now() - interval '1 year'));
         CREATE MATERIALIZED VIEW stale AS SELECT id FROM web WHERE id < snowflake_min_id('2020-01-01Z');
         INSERT INTO web VALUES (snowflake_nextval('js53'))",
    );
    // No column has another layout yet, so nothing is checked.
    db.holds("snowflake_min_id(now()) = snowflake_min_id(now(), 'twitter')");

    db.run("ALTER TABLE web ALTER id SET DEFAULT snowflake_nextval('js53')");
    app.fails("DELETE FROM web", "22023", "'js53' for that table");
    for statement in [
        "REFRESH MATERIALIZED VIEW stale",
        "INSERT INTO web VALUES (snowflake_make('2026-03-01', 3, 0))",
        "DO 'DECLARE b bigint := snowflake_min_id(now()); BEGIN DELETE FROM web WHERE id < b; END'",
        "ALTER TABLE web ADD CHECK (id < snowflake_min_id('2030-01-01Z'))",
    ] {
        db.fails(statement, "22023", "'js53' for that table");
    }
    server.restore("restored", &server.dump("postgres")).expect("SELECT count(*) FROM web", "1");

    // A layout that is not a constant could be any.
    db.run("DROP TABLE web CASCADE");
    for argument in ["current_setting('my.layout')", "'twitter'::text || current_user"] {
        db.run(&format!("CREATE TABLE odd (id bigint DEFAULT snowflake_nextval({argument}))"));
        db.fails("SELECT snowflake_min_id(now())", "22023", "holds IDs in another layout");
        db.run("DROP TABLE odd");
    }
    db.run("CREATE TABLE named (id bigint DEFAULT snowflake_id(layout => 'twitter'::varchar))");
    db.run("SELECT snowflake_min_id(now())");
}

#[test]
fn definitions_go_on_working_when_another_table_is_created() {
    let server = Edition::PlainSql.server(Setup::new(""));
    let mut db = server.connect_as("owner");
    let inserts = "INSERT INTO t DEFAULT VALUES;".repeat(200);
    db.run(&format!("{TIMED}; {WEB}; INSERT INTO web DEFAULT VALUES; {inserts}"));

    // No value tells this layout from the default, so it is refused instead.
    db.run(CHAT);
    let refusal = db.fails("INSERT INTO chat DEFAULT VALUES", "22023", "layout \"discord\"");
    for definition in ["column made of table", "constraint recent", "by_time"] {
        assert!(refusal.message().contains(definition), "{refusal}");
    }
    for statement in ["INSERT INTO t DEFAULT VALUES", "REINDEX TABLE t", "ANALYZE t", "TABLE t"] {
        server.connect().run(statement);
    }
    db.holds("count(made) = 201 FROM t");

    // A table that has rows can't take up a layout either.
    db.run(
        "DROP TABLE chat; CREATE TABLE old (id bigserial PRIMARY KEY); INSERT INTO old VALUES (1)",
    );
    db.run("SELECT snowflake_nextval('discord')");
    for change in [
        "SELECT snowflake_adopt('old', layout => 'discord')",
        "ALTER TABLE old ADD other bigint DEFAULT snowflake_id('discord'); INSERT INTO old VALUES (2)",
        "ALTER TABLE old ALTER id SET DEFAULT snowflake_id('discord'); INSERT INTO old VALUES (DEFAULT)",
    ] {
        db.fails(change, "22023", "by_time");
    }

    db.run(CHAT);
    db.run("DROP INDEX by_time; ALTER TABLE t DROP made, DROP CONSTRAINT recent");
    db.run(
        "CREATE INDEX ON t (snowflake_timestamp(id, 'twitter')); INSERT INTO chat DEFAULT VALUES",
    );
}

#[test]
fn a_restore_changes_no_value() {
    let server = Edition::PlainSql.server(Setup::new(""));
    let mut db = server.connect_as("owner");
    db.run(&format!(
        "CREATE TABLE t (
             id bigint PRIMARY KEY DEFAULT snowflake_nextval(), old timestamptz,
             created timestamptz NOT NULL GENERATED ALWAYS AS (coalesce(snowflake_timestamp(id), old)) STORED);
         INSERT INTO t VALUES (42, '2019-05-05Z'), (DEFAULT, NULL); {WEB}"
    ));
    db.expect("SELECT created FROM t WHERE id = 42", "2019-05-05 00:00:00+00");
    server.restore("restored", &server.dump("postgres")).expect("TABLE t", &db.run("TABLE t"));
}
