//! Files with different features, of different releases, and with altered text.

use harness::manual::example;
use harness::*;

use super::{SMALL, WHOLE, assemble, new_database, stock_server};

const OBJECTS: &str = "
    SELECT oid::regprocedure::text, md5(pg_get_functiondef(oid)), proacl FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT oid::regclass::text, relkind::text, relacl FROM pg_class WHERE oid >= 16384
    UNION ALL SELECT nspname, NULL, nspacl FROM pg_namespace WHERE oid >= 16384";

const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id())";

/// Each feature, a function that only it has, and a use of it that ends by returning true.
const FEATURES: [(&str, &str, &str); 7] = [
    (
        "key",
        "snowflake_timestamp",
        "SELECT snowflake_set_node_id(7); INSERT INTO t DEFAULT VALUES;
         SELECT snowflake_advance(id) FROM t;
         SELECT (snowflake_decode(id)).node_id = 7 FROM t
         WHERE snowflake_during(id, now() - interval '1 h', 'infinity') AND id > snowflake_max_id('2020-01-01')",
    ),
    (
        "formats",
        "snowflake_to_uuid",
        "SELECT snowflake_from_uuid(snowflake_to_uuid(id)) = snowflake_from_base62(snowflake_to_base62(id))
         FROM snowflake_id() AS id",
    ),
    (
        "partition",
        "snowflake_partition",
        "CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY RANGE (id);
         SELECT snowflake_partition('p', '1 day', keep => '7 days');
         INSERT INTO p DEFAULT VALUES RETURNING true",
    ),
    (
        "poll",
        "snowflake_poll",
        "CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION snowflake_touch('id');
         INSERT INTO t DEFAULT VALUES; COMMIT; SELECT pg_sleep(0.01); COMMIT;
         SELECT count(*) = 1 FROM snowflake_poll(NULL::t)",
    ),
    (
        "import",
        "snowflake_backdate",
        "SELECT snowflake_timestamp(snowflake_backdate('t', '2020-01-01')) = '2020-01-01'",
    ),
    (
        "adopt",
        "snowflake_adopt",
        "CREATE TABLE s (id serial PRIMARY KEY); SELECT snowflake_adopt_online('s', reorder => true);
         SELECT snowflake_adopt_all(); SELECT snowflake_unadopt('s'); SELECT snowflake_adopt('s');
         INSERT INTO s DEFAULT VALUES RETURNING id > 1e15",
    ),
    ("health", "snowflake_health", "SELECT count(*) = 0 FROM snowflake_health()"),
];

/// The helpers that some function's text names, and that don't exist.
const MISSING: &str = r"
    SELECT DISTINCT named[1] FROM pg_proc, regexp_matches(prosrc, 'snowflake_id\.(\w+)\(', 'g') AS named
    WHERE oid >= 16384 AND named[1] NOT IN (SELECT proname FROM pg_proc)
      -- Those that a function makes when it is called.
      AND NOT EXISTS (SELECT FROM pg_proc WHERE oid >= 16384 AND prosrc ~ ('CREATE.* FUNCTION snowflake_id.' || named[1]))";

#[test]
fn each_feature_works_alone_and_takes_nothing_from_the_whole() {
    let server = stock_server();
    let mut whole = new_database(&server, "whole");
    whole.run(WHOLE);
    let everything = whole.run(OBJECTS);
    for (feature, function, usage) in FEATURES {
        let (file, mut db) = (assemble(feature), new_database(&server, &format!("only_{feature}")));
        db.run(&file);
        db.expect(MISSING, "");
        for (other, theirs, _) in FEATURES {
            // The health check reports on the other features, and so has their code.
            if feature != "health" {
                let has = db.run(&format!("SELECT true FROM pg_proc WHERE proname = '{theirs}'"));
                assert_eq!(has == "t", theirs == function || other == "key", "{feature}: {theirs}");
            }
        }
        db.run(TABLE);
        db.expect(usage, "t");

        whole.run(&file);
        assert_same_lines(&whole.run(OBJECTS), &everything);
    }
}

#[test]
fn the_whole_file_adds_the_rest() {
    let server = stock_server();
    let (mut whole, mut db) = (new_database(&server, "whole"), new_database(&server, "grown"));
    let command = example("docs/guides/plain-sql-file.md", "sh features");
    let features = command.split_once(" plain ").unwrap().1.split_once('>').unwrap().0;
    whole.run(WHOLE);
    db.run(SMALL);
    for db in [&mut whole, &mut db] {
        db.run(&format!("{TABLE}; SELECT snowflake_set_node_id(7)"));
    }
    db.run("SELECT snowflake_advance(snowflake_max_id(now() + interval '1 day'))");
    let last = db.nextval();
    db.run(&assemble(features));
    db.holds("to_regproc('snowflake_poll') IS NOT NULL AND to_regproc('snowflake_adopt') IS NULL");
    db.run(WHOLE);
    assert_same_lines(&db.run(OBJECTS), &whole.run(OBJECTS));
    db.holds(&format!("snowflake_nextval() > {last} AND snowflake_node_id() = 7"));
}

#[test]
fn no_file_grants_again_what_the_owner_has_revoked() {
    let server = stock_server();
    let (mut owner, mut app) = (server.connect_as("owner"), server.connect_as("app"));
    owner.run(SMALL);
    owner.run("REVOKE ALL ON FUNCTION snowflake_decode FROM PUBLIC");
    owner.run(WHOLE);
    owner.run("REVOKE ALL ON FUNCTION snowflake_to_base62 FROM PUBLIC");
    owner.run(SMALL);
    owner.run(WHOLE);
    for name in ["snowflake_decode", "snowflake_to_base62"] {
        app.fails(&format!("SELECT {name}(1)"), "42501", name);
    }
    app.holds("snowflake_from_base32(snowflake_to_base32(snowflake_id())) > 0");
}

#[test]
fn default_privileges_are_not_taken_for_a_revoke() {
    let server = stock_server();
    server.connect_as("app");
    let [mut first, mut restored] = ["first", "restored"].map(|name| {
        let mut db = new_database(&server, name);
        db.run("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC");
        db
    });
    first.run(
        "CREATE SCHEMA own; CREATE FUNCTION own.snowflake_to_base62(bigint) RETURNS int RETURN 1",
    );
    first.run(SMALL);
    output(server.tool("pg_dump").args(["--format=custom", "--file=first.dump", "first"]));
    output(server.tool("pg_restore").args([
        "--no-acl",
        "--no-owner",
        "--role=owner",
        "--dbname=restored",
        "first.dump",
    ]));
    for db in [&mut first, &mut restored] {
        db.run(WHOLE);
        db.holds(
            "has_function_privilege('app', 'snowflake_id()', 'EXECUTE')
             AND has_function_privilege('app', 'snowflake_to_base62(bigint)', 'EXECUTE')",
        );
    }
}

#[test]
fn no_file_replaces_a_function_of_the_users() {
    let server = stock_server();
    let mut db = server.connect_as("owner");
    for (file, name, arguments) in
        [(SMALL, "snowflake_id", ""), (WHOLE, "snowflake_to_base62", "bigint")]
    {
        db.run(&format!("CREATE FUNCTION {name}({arguments}) RETURNS bigint RETURN 1"));
        db.fails(file, "42723", &format!("has its own public.{name}({arguments})"));
        db.run(&format!("ALTER FUNCTION {name} RENAME TO own_{name}; {file}"));
    }
    // A form that the user has added since is in nobody's way.
    db.run(&format!("CREATE FUNCTION snowflake_timestamp(text) RETURNS int RETURN 1; {WHOLE}"));
}

#[test]
fn no_file_replaces_a_later_release() {
    let server = stock_server();
    let mut db = server.connect_as("owner");
    db.run(SMALL);
    db.run("CREATE OR REPLACE FUNCTION snowflake_id.release() RETURNS text RETURN '0.10.0'");
    db.fails(WHOLE, "55000", "cannot replace release 0.10.0");
}

#[test]
fn an_altered_file_changes_nothing_and_windows_line_ends_are_no_alteration() {
    let server = stock_server();
    for (name, file) in [("small", SMALL), ("whole", WHOLE)] {
        let mut db = new_database(&server, name);
        let kept = |line: &&str| !line.trim_start().starts_with("--");
        let altered = [
            file.lines().filter(kept).collect::<Vec<_>>().join("\n"),
            file.replace('\n', "\n    "),
            file.replace("$$", "$"),
            file.replacen("1288834974657", "1288834974658", 1),
            file.replace("$sources$\n", "$sources$"),
        ];
        for text in &altered {
            db.fails(text, "XX001", "the text of its file was altered");
        }
        db.expect(OBJECTS, "");

        db.run(&file.replace('\n', "\r\n"));
        let from_windows = db.run(OBJECTS);
        db.fails(&altered[3], "XX001", "the text of its file was altered");
        db.run(file);
        assert_same_lines(&db.run(OBJECTS), &from_windows);
    }
}

#[test]
fn no_function_depends_on_its_callers_search_path() {
    let server = stock_server();
    let mut db = server.connect_as("owner");
    let dependent = include_str!("unpinned.sql");
    db.run(WHOLE);
    db.expect(dependent, "");
    db.run(
        "CREATE FUNCTION snowflake_id.careless(n int) RETURNS int LANGUAGE plpgsql
         AS 'BEGIN RETURN length(n::text) + (SELECT 1 FROM pg_class); END'",
    );
    db.expect(dependent, "careless|+ length pg_class text");
}
