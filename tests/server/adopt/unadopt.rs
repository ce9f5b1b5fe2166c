//! `snowflake_unadopt`.

use super::{FRESH, assert_mentions, new_server};

#[test]
fn a_key_goes_back_to_a_sequence_above_its_ids() {
    let server = new_server("");
    let (mut db, mut app) = (server.connect(), server.connect_as("app"));
    let definitions = "SELECT attidentity, pg_get_expr(adbin, adrelid) FROM pg_attribute
                       LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                       WHERE (attrelid, attname) = ('t'::regclass, 'id')";
    for (table, target, expected) in [
        ("(id serial PRIMARY KEY, n int)", "t", "d|"),
        ("(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int)", "t", "d|"),
        (
            "(id serial PRIMARY KEY, n int); CREATE TABLE other (id int DEFAULT nextval('t_id_seq'))",
            "t",
            "d|",
        ),
        ("(id bigint UNIQUE, n int)", "t", "|nextval('t_id_seq'::regclass)"),
        (
            "(id bigint NOT NULL, n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF t DEFAULT",
            "part",
            "|nextval('t_id_seq'::regclass)",
        ),
    ] {
        db.run(&format!(
            "{FRESH}; CREATE TABLE t {table}; GRANT USAGE ON SCHEMA s TO app; GRANT ALL ON ALL TABLES IN SCHEMA s TO app;
             SELECT snowflake_adopt('t', 'id'); INSERT INTO t (n) VALUES (1), (2)"
        ));
        let newest = db.run("DELETE FROM t WHERE n = 2 RETURNING id");
        let adopted = db.run(definitions);
        let planned =
            db.run("BEGIN READ ONLY; SELECT snowflake_unadopt('t', 'id', dry_run => true); COMMIT");
        db.expect(definitions, &adopted);
        db.expect("SELECT snowflake_unadopt('t', 'id')", &planned);
        db.expect(definitions, expected);
        app.expect(&format!("INSERT INTO s.{target} (n) VALUES (3) RETURNING id > {newest}"), "t");
        db.holds("bool_and(last_value IS NULL OR last_value > 2 ^ 53) FROM pg_sequences WHERE schemaname = 's'");

        db.expect("SELECT count(*) FROM snowflake_unadopt('t', 'id')", "0");
        assert_mentions(&db.notices(), &["already takes its values from a sequence"]);
        db.run("SELECT snowflake_adopt('t', 'id')");
        db.expect(definitions, &adopted);
    }

    db.run(&format!("{FRESH}; CREATE TABLE t (id serial PRIMARY KEY); ALTER TABLE t ALTER id TYPE bigint, ALTER id SET DEFAULT snowflake_nextval()"));
    db.run("BEGIN; SELECT snowflake_unadopt('t'); ROLLBACK");
    db.expect("SELECT last_value FROM t_id_seq", "1");
    db.run("GRANT USAGE ON SCHEMA s TO app");
    app.fails("SELECT snowflake_unadopt('s.t')", "42501", "cannot unadopt s.t: you do not own");
    db.run("ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval() / 2");
    db.fails("SELECT snowflake_unadopt('t')", "55000", "does more than draw an ID");
    db.run("ALTER TABLE t ALTER id DROP DEFAULT");
    db.fails("SELECT snowflake_unadopt('t')", "55000", "has no snowflake default");

    // An empty table, on a server that is ahead of its clock. The key still owns a sequence, and gets it back.
    db.run("ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval(); SELECT snowflake_advance(snowflake_min_id(now() + '1 day'))");
    let issued = db.nextval() | 1023 << 12; // as the highest node number would have drawn it
    db.run("SELECT snowflake_unadopt('t')");
    db.expect(definitions, "|nextval('t_id_seq'::regclass)");
    db.run("DROP EXTENSION IF EXISTS snowflake_id");
    assert!(db.int("INSERT INTO t DEFAULT VALUES RETURNING id") > issued);
}

#[test]
fn a_generated_time_must_become_an_ordinary_column_first() {
    let server = new_server("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id(),
                         at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED)",
    );
    let error = db.fails("SELECT snowflake_unadopt('t')", "55000", "generated from the time");
    db.run(error.hint().unwrap().trim_start_matches("First run: "));
    db.holds("snowflake_unadopt('t'); INSERT INTO t DEFAULT VALUES RETURNING at = now()");
}
