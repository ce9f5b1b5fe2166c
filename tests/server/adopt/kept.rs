//! What PostgreSQL would change or lose when it widens a column, or parses a definition again.

use super::{FRESH, adopt, all_refuse, new_server, schema, schema_of};

#[test]
fn what_is_made_again_keeps_its_operators() {
    let server = new_server("");
    let mut db = server.connect();
    db.run(
        "CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION ltree SCHEMA ext",
    );
    for (made_with, adopted_with, rows) in [("s, ext", "s", "1|1|1|0"), ("s", "s, ext", "0|0|0|1")]
    {
        db.run(&format!(
            "{FRESH}; SET search_path = {made_with};
             CREATE TABLE t (id serial PRIMARY KEY, email ext.citext, place ext.ltree); CREATE TABLE u (email ext.citext);
             INSERT INTO t (email) VALUES ('Ada'); INSERT INTO u VALUES ('ADA');
             CREATE VIEW joined AS SELECT id FROM t JOIN u USING (email);
             CREATE VIEW alike AS SELECT id FROM t, u WHERE t.email IS NOT DISTINCT FROM u.email;
             CREATE VIEW cased AS SELECT id FROM t, u WHERE CASE t.email WHEN u.email THEN true END;
             CREATE RULE r AS ON UPDATE TO t WHERE nullif(NEW.email, OLD.email) IS NOT NULL DO INSERT INTO u VALUES (OLD.id::text);
             SET search_path = s, ext; CREATE VIEW placed AS SELECT a.id FROM t AS a JOIN t AS b USING (place);
             SET search_path = {adopted_with}; SELECT public.snowflake_adopt_all()"
        ));
        db.expect("SHOW search_path", adopted_with);
        db.expect(
            "UPDATE t SET email = 'ada';
             SELECT (SELECT count(*) FROM joined), (SELECT count(*) FROM alike), (SELECT count(*) FROM cased), (SELECT count(*) - 1 FROM u)",
            rows,
        );
    }

    // No one search_path gives this view both of its operators.
    db.run(&format!(
        "{FRESH}; CREATE TABLE t (id serial PRIMARY KEY, email ext.citext);
         CREATE VIEW mixed AS SELECT a.id FROM t AS a JOIN t AS b USING (email) WHERE a.email OPERATOR(ext.=) 'x'"
    ));
    db.run("SELECT snowflake_adopt_all(dry_run => true); SET search_path = s, ext, public");
    let before = schema(&server);
    db.fails("SELECT snowflake_adopt_all()", "42725", "s.mixed would change its meaning");
    assert_eq!(schema(&server), before);
}

#[test]
fn storage_and_unusual_constraints_are_kept() {
    let server = new_server("");
    let mut db = server.connect();
    let mut tables = "
        CREATE EXTENSION btree_gist; CREATE TABLE t (id {key} PRIMARY KEY);
        CREATE TABLE lists (t_ids {int}[] COMPRESSION pglz, k int) PARTITION BY LIST (k); CREATE TABLE part PARTITION OF lists DEFAULT;
        ALTER TABLE lists ALTER t_ids SET STORAGE EXTERNAL; ALTER TABLE part ALTER t_ids SET STORAGE MAIN;"
        .to_string();
    if db.int("SHOW server_version_num") >= 180_000 {
        tables += "
            CREATE TABLE terms (k {int} REFERENCES t, during daterange, PRIMARY KEY (k, during WITHOUT OVERLAPS));
            CREATE TABLE uses (k {int}, during daterange, CONSTRAINT inside FOREIGN KEY (k, PERIOD during) REFERENCES terms);
            COMMENT ON CONSTRAINT inside ON uses IS 'temporal';
            CREATE TABLE loose (k {int} REFERENCES t NOT ENFORCED CHECK (k < 5) NOT ENFORCED); INSERT INTO loose VALUES (9)";
    }
    let native =
        tables.replace("{key}", "bigint DEFAULT snowflake_id()").replace("{int}", "bigint");
    server.add_database("native").run(&native);
    db.run(&tables.replace("{key}", "serial").replace("{int}", "int"));
    adopt(&mut db, "'t', also_widen => 't_ids'");
    harness::assert_same_lines(&schema(&server), &schema_of(&server, "native"));
    let storage = "SELECT attstorage, attcompression FROM pg_attribute WHERE attname = 't_ids' ORDER BY attrelid";
    db.expect(storage, "e|p\nm|p");

    db.run(&format!(
        "{FRESH}; CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE r (k int REFERENCES t); ALTER TABLE r DISABLE TRIGGER ALL"
    ));
    all_refuse(&mut db, "55000", "foreign key r_k_fkey of s.r has disabled triggers");
}
