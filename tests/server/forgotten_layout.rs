//! Which layout a column holds, and statements that leave it out.

use harness::*;

/// `t.id` holds `js53`, and so does every other column named `id`. `tw.key` holds the default layout.
const SCHEMA: &str = "
    CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'), n bigint DEFAULT 1);
    CREATE TABLE tw (key bigint PRIMARY KEY DEFAULT snowflake_nextval(), id bigint REFERENCES t);
    CREATE TABLE child (id bigint PRIMARY KEY REFERENCES t);
    CREATE TABLE grandchild (id bigint REFERENCES child);
    CREATE DOMAIN small_id AS bigint DEFAULT snowflake_id('js53');
    CREATE TABLE by_domain (id small_id);
    CREATE TABLE parted (n int, id bigint DEFAULT snowflake_nextval_as(layout => 'js53'::text, node_id => 3))
        PARTITION BY RANGE (id);
    CREATE TABLE attached (id bigint, n int); ALTER TABLE parted ATTACH PARTITION attached DEFAULT;
    CREATE VIEW renamed AS SELECT n AS other, id FROM t;
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM renamed WHERE other > 0;
    CREATE MATERIALIZED VIEW stored AS SELECT id FROM renamed;
    INSERT INTO t DEFAULT VALUES; INSERT INTO tw (id) SELECT id FROM t;
    CREATE TABLE archive AS TABLE t;
    CREATE TABLE audit (key bigint DEFAULT snowflake_nextval(), at timestamptz,
                        CHECK (key >= snowflake_min_id(at) AND key > snowflake_min_id('2020-01-01Z')));
    CREATE TABLE ancestor (id bigint DEFAULT snowflake_nextval());
    CREATE TABLE heir (id bigint DEFAULT snowflake_nextval('js53')) INHERITS (ancestor)";

const STORED_MISTAKES: &str = "
    CREATE VIEW timed AS SELECT id, snowflake_timestamp(id) AS at FROM t;
    CREATE VIEW cutoff AS SELECT snowflake_min_id('2030-01-01') AS bound;
    CREATE FUNCTION is_old(i bigint) RETURNS boolean LANGUAGE sql AS 'SELECT snowflake_timestamp(i) < now()';
    CREATE FUNCTION is_older(j bigint) RETURNS boolean RETURN is_old(i => j);
    CREATE FUNCTION row_is_old(t) RETURNS boolean RETURN snowflake_timestamp($1.id) < now();
    CREATE FUNCTION bound() RETURNS bigint STABLE RETURN snowflake_min_id(now());
    CREATE FUNCTION old_rows() RETURNS SETOF t STABLE LANGUAGE sql AS 'SELECT * FROM t WHERE is_old(id)';
    CREATE FUNCTION all_ids() RETURNS SETOF bigint LANGUAGE sql AS 'SELECT id FROM t';
    CREATE FUNCTION all_rows() RETURNS SETOF t LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE t; END';
    CREATE FUNCTION purge(below bigint) RETURNS void LANGUAGE sql AS 'DELETE FROM t WHERE id < below';
    CREATE FUNCTION with_default(b bigint DEFAULT snowflake_min_id(now())) RETURNS bigint
        LANGUAGE plpgsql AS 'BEGIN RETURN b; END';
    CREATE PROCEDURE purge_below(b bigint) LANGUAGE plpgsql AS 'BEGIN DELETE FROM t WHERE id < b; END';
    CREATE PROCEDURE tidy() BEGIN ATOMIC DELETE FROM t WHERE snowflake_timestamp(id) < now(); END";

fn server() -> Server {
    let server = Server::new("wal_level = logical");
    server.connect().run(&format!("{SCHEMA}; {STORED_MISTAKES}"));
    server
}

#[test]
fn a_columns_layout_comes_from_defaults_parents_keys_and_views() {
    let server = server();
    let mut db = server.connect();
    db.run(
        "CREATE TABLE odd (
             conflicting bigint DEFAULT snowflake_nextval() REFERENCES t,
             computed bigint DEFAULT snowflake_nextval() / 2,
             variable bigint DEFAULT snowflake_nextval(current_setting('my.layout', true)),
             overridden small_id DEFAULT 5,
             cyclic bigint UNIQUE REFERENCES odd (cyclic),
             as_text text DEFAULT snowflake_nextval('discord'));
         BEGIN; LOCK t, child, grandchild, renamed",
    );
    // This role has no right to the tables, and they are locked.
    let mut app = server.connect_as("app");
    app.run("SET lock_timeout = '1s'");
    let mut layout = |table, column| {
        app.run(&format!("SELECT snowflake_id.column_layout('{table}', '{column}')"))
    };
    for table in ["t", "tw", "grandchild", "by_domain", "parted", "attached", "barrier", "stored"] {
        assert_eq!(layout(table, "id"), "js53", "{table}");
    }
    assert_eq!(
        [layout("tw", "key"), layout("t", "n"), layout("t", "missing")],
        ["twitter", "", ""]
    );
    db.run("COMMIT");
    for column in ["conflicting", "computed", "variable", "overridden", "cyclic"] {
        assert_eq!(layout("odd", column), "", "{column}");
    }
    assert_eq!(layout("odd", "as_text"), "discord");
}

#[test]
fn a_statement_that_leaves_the_layout_out_is_refused() {
    let server = server();
    let mut statements: Vec<String> = [
        "DELETE FROM t WHERE snowflake_timestamp(id) < now() - interval '1 year'",
        "DELETE FROM t WHERE (snowflake_decode(id)).generated_at < now()",
        "DELETE FROM t WHERE snowflake_during(to_ts => now(), id => id, from_ts => '-infinity')",
        "DELETE FROM t WHERE id < snowflake_min_id('2030-01-01')",
        "DELETE FROM t WHERE snowflake_max_id(now()) >= id",
        "DELETE FROM t WHERE id BETWEEN 0 AND snowflake_make(now(), 0, 0) - 1",
        "DELETE FROM t WHERE id < (SELECT snowflake_min_id(now()))",
        "DELETE FROM t WHERE id < ALL (SELECT snowflake_min_id(now()))",
        "DELETE FROM t WHERE id < ANY (ARRAY[1, snowflake_min_id(now())])",
        "DELETE FROM t WHERE (id, n) < (snowflake_min_id(now()), 0)",
        "DELETE FROM t WHERE id <@ int8range(0, snowflake_min_id(now()))",
        "DELETE FROM t WHERE id < least(snowflake_min_id(now()), 1e18)",
        "DELETE FROM t USING snowflake_min_id('2030-01-01') AS m WHERE id < m",
        "DELETE FROM t USING (VALUES (1), (snowflake_min_id(now()))) AS v (m) WHERE id < m",
        "DELETE FROM t USING cutoff WHERE id < bound",
        "WITH c AS MATERIALIZED (TABLE cutoff) DELETE FROM t WHERE EXISTS (SELECT FROM c WHERE id < bound)",
        "WITH gone AS (DELETE FROM tw RETURNING id) SELECT snowflake_timestamp(id) FROM gone",
        "WITH RECURSIVE r (i) AS (SELECT id FROM t UNION SELECT i FROM r) SELECT snowflake_timestamp(i) FROM r",
        "UPDATE t SET n = extract(year FROM snowflake_timestamp(id))",
        "INSERT INTO t (n) VALUES (2) RETURNING snowflake_timestamp(id)",
        "INSERT INTO t TABLE t ON CONFLICT (id) DO UPDATE SET n = 2 WHERE snowflake_timestamp(excluded.id) < now()",
        "MERGE INTO t USING tw ON t.id = tw.id WHEN MATCHED AND snowflake_timestamp(t.id) < now() THEN DELETE",
        "SELECT snowflake_to_uuid(id) FROM t",
        "SELECT snowflake_to_objectid(id) FROM t",
        "SELECT snowflake_to_batch_id(id, 1, 1) FROM t",
        "SELECT * FROM t WHERE id = snowflake_from_uuid(snowflake_to_uuid(1))",
        "SELECT * FROM t WHERE id > 5 AND id <= snowflake_watermark() ORDER BY id",
        "SELECT snowflake_advance(max(id)) FROM t",
        "SELECT snowflake_timestamp((SELECT min(id) FROM t))",
        "SELECT snowflake_timestamp(lag(id) OVER ()) FROM t",
        "SELECT snowflake_timestamp(CASE WHEN n > 0 THEN coalesce(id, 0) END::text::bigint) FROM t",
        "SELECT snowflake_timestamp(id) FROM t GROUP BY id",
        "SELECT n FROM t GROUP BY n HAVING max(id) < snowflake_min_id(now())",
        "SELECT n FROM t ORDER BY snowflake_timestamp(id)",
        "SELECT snowflake_timestamp(id) FROM t FULL JOIN child USING (id)",
        "SELECT snowflake_timestamp(key) FROM (SELECT key FROM tw UNION ALL SELECT id FROM t) AS u",
        "SELECT snowflake_timestamp((s).id) FROM (SELECT id FROM t OFFSET 0) AS s",
        "SELECT snowflake_timestamp(i) FROM unnest(ARRAY(SELECT id FROM t)) AS i",
        "SELECT (SELECT snowflake_timestamp(t.id) FROM tw LIMIT 1) FROM t",
        "SELECT * FROM t, snowflake_decode(id)",
        "SELECT * FROM t, LATERAL (SELECT * FROM snowflake_decode(t.id)) AS decoded",
        "SELECT * FROM (SELECT DISTINCT snowflake_timestamp(id) FROM t) AS s",
        "COPY (SELECT snowflake_timestamp(id) FROM t) TO STDOUT",
        "CREATE TABLE copied AS TABLE timed",
        "DELETE FROM timed WHERE at < now()",
        "DELETE FROM t WHERE is_older(id)",
        "DELETE FROM t WHERE row_is_old(t)",
        "DELETE FROM t WHERE id < bound()",
        "SELECT * FROM old_rows()",
        "SELECT snowflake_timestamp(i) FROM all_ids() AS i",
        "SELECT snowflake_timestamp(id) FROM all_rows()",
        "SELECT purge(snowflake_min_id(now()))",
        "CALL tidy()",
        "CALL purge_below(snowflake_min_id(now()))",
        "PREPARE q (bigint) AS DELETE FROM t WHERE id < $1; EXECUTE q (snowflake_min_id(now()))",
        "DO 'DECLARE b bigint := snowflake_min_id(now()); BEGIN DELETE FROM t WHERE id < b; END'",
        "DELETE FROM archive WHERE snowflake_timestamp(id) < now() - interval '1 year'",
        "DELETE FROM archive WHERE snowflake_during(id, '-infinity', now() - interval '1 year')",
        "DELETE FROM archive WHERE id < snowflake_min_id(now())",
        "DELETE FROM ancestor WHERE id < snowflake_min_id(now())",
        "DELETE FROM archive USING tw WHERE archive.id < bound() AND key < snowflake_min_id(now())",
        "DELETE FROM archive USING tw, cutoff WHERE key < bound AND archive.id < bound",
        "DELETE FROM archive WHERE id < with_default()",
        "DELETE FROM t USING tw WHERE t.id < bound() AND (true OR key < snowflake_min_id(now()))",
        "WITH unused AS (SELECT FROM tw WHERE key > snowflake_min_id(now())) DELETE FROM t WHERE id < bound()",
        "WITH b AS (SELECT snowflake_min_id(now()) AS low) DELETE FROM t USING b WHERE id < low",
        "CALL purge_below(snowflake_min_id('2020-01-01Z'))",
        "CALL purge_below(bound())",
        "UPDATE tw SET id = snowflake_min_id(now())",
        "INSERT INTO t TABLE t ON CONFLICT (id) DO UPDATE SET id = snowflake_min_id(now())",
        "MERGE INTO t USING tw ON false WHEN NOT MATCHED THEN INSERT VALUES (snowflake_min_id(now()))",
        "INSERT INTO t VALUES (snowflake_make('2026-03-01', 3, 0))",
        "INSERT INTO archive SELECT bound FROM tw, cutoff WHERE key < bound",
        "UPDATE archive SET id = bound FROM tw, cutoff WHERE key < bound",
        "SELECT bound FROM tw, cutoff WHERE key < bound",
        "SELECT snowflake_min_id(now())",
        "SELECT snowflake_watermark()",
        "CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (snowflake_min_id('2026-03-01'))",
        "ALTER TABLE archive ADD at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED",
        "DO 'BEGIN DELETE FROM t WHERE snowflake_timestamp(id) < now(); END'",
        "PREPARE p (timestamptz) AS DELETE FROM t WHERE id < snowflake_min_id($1); EXECUTE p (now())",
    ]
    .map(String::from)
    .into();
    for table in
        ["tw", "grandchild", "by_domain", "parted", "attached", "renamed", "barrier", "stored"]
    {
        statements.push(format!("SELECT * FROM {table} WHERE snowflake_timestamp(id) < now()"));
        statements.push(format!("SELECT * FROM {table} WHERE id < snowflake_min_id(now())"));
    }
    let mut used = server.connect();
    used.run("SET snowflake_id.time_conditions = off; SET plan_cache_mode = force_generic_plan");
    for statement in &statements {
        // In a new connection, nothing has loaded the library.
        for db in [&mut server.connect(), &mut used] {
            db.fails(statement, "22023", "Pass layout => 'js53'");
        }
    }
    let error = used.fails(&statements[2], "22023", "");
    assert_eq!(
        error.message(),
        r#"column t.id holds IDs in layout "js53", but snowflake_during() was called without a layout"#
    );
    used.expect("SELECT count(*) FROM t", "1");

    used.run("GRANT SELECT ON t TO PUBLIC; ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    used.run("CREATE POLICY recent ON t USING (snowflake_timestamp(id) > '2020-01-01')");
    server.connect_as("app").fails("TABLE t", "22023", "'js53'");

    // A saved plan is checked again when the key that it references gets a layout.
    used.run(
        "CREATE TABLE later (id bigint PRIMARY KEY); CREATE TABLE refers (id bigint REFERENCES later);
         PREPARE saved AS SELECT snowflake_timestamp(id) FROM refers; EXECUTE saved;
         ALTER TABLE later ALTER id SET DEFAULT snowflake_nextval('discord')",
    );
    used.fails("EXECUTE saved", "22023", "'discord'");
}

#[test]
fn what_names_its_layout_or_needs_none_is_obeyed_and_stored_mistakes_are_restored() {
    let server = server();
    let mut db = server.connect();
    db.run(
        "CREATE FUNCTION countdown(i bigint, left_over int) RETURNS bigint LANGUAGE sql AS 'SELECT 0';
         CREATE OR REPLACE FUNCTION countdown(i bigint, left_over int) RETURNS bigint LANGUAGE sql
         AS 'SELECT CASE left_over WHEN 0 THEN i ELSE countdown(i, left_over - 1) END'",
    );
    for condition in [
        "snowflake_timestamp(id, 'js53') > '2026-01-01' AND snowflake_timestamp(key) > '2026-01-01'",
        "snowflake_timestamp(id, 'twitter') < '2026-01-01' AND key > snowflake_min_id('2026-01-01')",
        "id < snowflake_min_id(now(), layout => 'twitter') AND is_old(key) IS NOT NULL",
        "key < snowflake_min_id(snowflake_timestamp(id, 'js53') + interval '1 day')",
        "snowflake_timestamp(snowflake_make(snowflake_timestamp(id, 'js53'), 0, 0, 'twitter')) > '2026-01-01'",
        "snowflake_timestamp(CASE id WHEN 0 THEN 0 ELSE key END) > '2026-01-01'",
        "snowflake_timestamp((SELECT (array_agg(key ORDER BY id))[1] FROM tw)) > '2026-01-01'",
        "snowflake_timestamp(countdown(key, 2)) > '2026-01-01'",
    ] {
        db.expect(&format!("SELECT count(*) FROM tw WHERE {condition}"), "1");
    }

    db.run(
        "SET check_function_bodies = off;
         CREATE TABLE old (id bigint, at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
                           CHECK (id < snowflake_min_id('2080-01-01')));
         CREATE INDEX ON old (snowflake_timestamp(id));
         CREATE MATERIALIZED VIEW times AS SELECT snowflake_timestamp(id) FROM old WITH NO DATA;
         ALTER TABLE old ALTER id SET DEFAULT snowflake_nextval('js53')",
    );
    db.run("INSERT INTO old SELECT id FROM t; REFRESH MATERIALIZED VIEW times");
    db.run("RESET check_function_bodies; ALTER TABLE old ADD unrelated int DEFAULT 0; CREATE INDEX ON old (id)");
    let mut restored = server.restore("restored", &server.dump("postgres"));
    restored.run("INSERT INTO old DEFAULT VALUES; REINDEX TABLE old; ANALYZE old");
    restored.expect("SELECT count(*) FROM times", "1");
    restored.fails("REFRESH MATERIALIZED VIEW times", "22023", "'js53'");
    let plan = restored.run(
        "SET enable_seqscan = off; EXPLAIN SELECT * FROM old WHERE snowflake_timestamp(id, 'twitter') = now()",
    );
    assert!(plan.contains("Index Cond: (snowflake_timestamp("), "{plan}");
}

/// No ID's value tells `discord` from the default layout, so only the columns can.
#[test]
fn a_call_is_right_where_it_meets_only_columns_of_the_default_layout() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), s text DEFAULT 's',
                         at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED,
                         CHECK (id > snowflake_min_id('2020-01-01Z') AND snowflake_timestamp(id) > '2020-01-01Z'));
         CREATE INDEX ON t (snowflake_timestamp(id)) WHERE id < snowflake_max_id('2080-01-01Z');
         CREATE TABLE copy (id bigint); CREATE INDEX ON copy (snowflake_timestamp(id));
         CREATE VIEW timed AS SELECT id, snowflake_timestamp(id) AS made FROM t;
         CREATE FUNCTION f(a anyelement, b anyelement DEFAULT NULL) RETURNS anyelement LANGUAGE sql AS 'SELECT a';
         CREATE FUNCTION is_new(i bigint) RETURNS boolean RETURN snowflake_timestamp(i) > '2020-01-01';
         PREPARE saved AS SELECT snowflake_min_id(now()); EXECUTE saved",
    );
    server.connect().run("CREATE TABLE chat (id bigint DEFAULT snowflake_nextval('discord'))");
    db.fails("EXECUTE saved", "22023", "'discord'");

    db.run(
        "INSERT INTO t DEFAULT VALUES; INSERT INTO copy SELECT id FROM t; REINDEX TABLE t; ANALYZE",
    );
    db.run("SET constraint_exclusion = on");
    for rest in [
        "t WHERE f(s) = 's' AND snowflake_timestamp(id) = at AND id >= snowflake_min_id('2021-01-01')",
        "t WHERE is_new(id) /* chat */",
        "t WHERE id <= (SELECT snowflake_watermark())",
        "t WHERE (SELECT snowflake_timestamp(t.id)) = at",
        "t, LATERAL (SELECT * FROM snowflake_decode(t.id)) AS d WHERE generated_at = at",
        "timed WHERE made > '2020-01-01' AND made < 'infinity' AND id > snowflake_min_id('2020-01-01')",
        "(SELECT max(id) AS top FROM t) AS s WHERE top > snowflake_make('2020-01-01', 0, 0) + 1",
        "t JOIN (SELECT snowflake_min_id('2020-01-01') AS low, snowflake_min_id('2070-01-01') AS high OFFSET 0) AS b
         ON id BETWEEN low AND high",
        "snowflake_poll(NULL::t) WHERE snowflake_during(id, '2020-01-01', 'infinity')",
    ] {
        for db in [&mut server.connect(), &mut db] {
            db.expect(&format!("SELECT count(*) FROM {rest}"), "1");
        }
    }
    db.run(
        "WITH b AS (SELECT snowflake_min_id('2020-01-01') AS low) SELECT FROM t, b WHERE id >= low;
         WITH made AS (SELECT snowflake_make('2026-03-01', 3, 0) AS id) INSERT INTO t (id) TABLE made;
         INSERT INTO t (id) VALUES (snowflake_make('2026-03-01', 3, 0))
             ON CONFLICT (id) DO UPDATE SET id = snowflake_make('2026-03-01', 3, 1);
         UPDATE t SET id = snowflake_make('2026-03-01', 3, 2) WHERE at < '2026-03-02';
         MERGE INTO t USING (VALUES (1)) AS one ON false
             WHEN NOT MATCHED THEN INSERT (id) VALUES (snowflake_make('2026-03-01', 3, 3));
         CREATE VIEW renamed (key) AS SELECT id FROM t;
         INSERT INTO renamed VALUES (snowflake_make('2026-03-01', 3, 4));
         ALTER TABLE t ADD CHECK (id > snowflake_min_id(to_timestamp(1600000000)) AND id < snowflake_max_id('2079-01-01Z'))",
    );
    server.connect().run("INSERT INTO t DEFAULT VALUES");
    for refused in [
        "SELECT snowflake_timestamp(id) FROM copy",
        "SELECT snowflake_timestamp(1541815603606036480)",
        "SELECT * FROM t WHERE (SELECT count(*) FROM t) < snowflake_min_id(now())",
        "CREATE INDEX ON copy (snowflake_to_uuid(id))",
        "PREPARE p (bigint) AS SELECT $1; EXECUTE p (snowflake_min_id('2021-01-01Z'))",
    ] {
        db.fails(refused, "22023", "Pass layout => 'discord' or layout => 'twitter'");
    }
    // Nobody else can read a temporary table.
    let mut other = server.connect();
    other.run("CREATE TEMPORARY TABLE own (LIKE chat INCLUDING DEFAULTS)");
    db.run("DROP TABLE chat; EXECUTE saved; SELECT snowflake_timestamp(id) FROM copy");
}

#[test]
fn the_watermark_is_not_compared_with_what_a_subscription_writes() {
    let server = server();
    let mut publisher = server.add_database("publisher");
    publisher.run(
        "CREATE TABLE t (id bigint); CREATE TABLE attached (id bigint); CREATE PUBLICATION p FOR TABLE t, attached",
    );
    let poll =
        |table| format!("SELECT * FROM {table} WHERE id <= (SELECT snowflake_watermark('js53'))");
    let (mut db, mut reader) = (server.connect(), server.connect());
    reader.run(&format!("PREPARE saved AS {}; EXECUTE saved", poll("t")));
    db.run(&format!(
        "CREATE SUBSCRIPTION s CONNECTION '{} dbname=publisher' PUBLICATION p
         WITH (enabled = false, create_slot = false, slot_name = NONE)",
        server.conninfo()
    ));
    reader.fails("EXECUTE saved", "55000", "table t, which a subscription writes");
    db.run("CREATE FUNCTION mark() RETURNS bigint STABLE RETURN snowflake_watermark('js53')");
    db.fails("SELECT * FROM t WHERE id <= mark()", "55000", "which a subscription writes");
    for table in ["t", "barrier", "parted", "attached"] {
        server.connect().fails(&poll(table), "55000", "which a subscription writes");
    }
    // These rows are written here, whatever they reference.
    reader.run("SELECT * FROM tw JOIN t USING (id) WHERE key <= snowflake_watermark()");
    db.run("DROP SUBSCRIPTION s");
    reader.run("EXECUTE saved");
}

#[test]
fn a_definition_that_leaves_the_layout_out_is_refused() {
    let server = server();
    let mut db = server.connect();
    db.run(
        "CREATE TABLE plain (id bigint); CREATE INDEX ON plain (snowflake_timestamp(id));
         CREATE SCHEMA app; GRANT ALL ON SCHEMA app TO PUBLIC; REVOKE USAGE ON SCHEMA snowflake_id FROM PUBLIC",
    );
    let generated = "at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED";
    for statement in [
        &format!("ALTER TABLE child ADD {generated}"),
        &format!("CREATE TABLE new (id small_id, {generated})"),
        "CREATE TABLE new (id bigint DEFAULT snowflake_nextval('js53')) PARTITION BY RANGE (snowflake_timestamp(id))",
        "CREATE TABLE new (id bigint REFERENCES t CHECK (id < snowflake_min_id('2030-01-01Z')))",
        "CREATE INDEX ON t (n, ((snowflake_decode(id)).generated_at))",
        "CREATE INDEX ON parted (n) WHERE snowflake_during(id, '2030-01-01Z', 'infinity')",
        "ALTER TABLE plain ALTER id SET DEFAULT snowflake_nextval('js53')",
    ] {
        server.connect().fails(statement, "22023", "Pass layout => 'js53'");
    }
    // The check needs no rights of the role that runs the command.
    server.connect_as("app").run(&format!(
        "CREATE TABLE app.fine (id bigint DEFAULT snowflake_nextval(), {generated}, small small_id);
         CREATE INDEX ON app.fine (snowflake_timestamp(small, 'js53'), snowflake_timestamp(small, 'twitter'))"
    ));
}
