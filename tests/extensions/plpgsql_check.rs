//! plpgsql_check finds nothing wrong in any PL/pgSQL function, in either edition.

use harness::*;

/// A trigger function is checked as if it were on the table `sample`.
const PROBLEMS: &str = "
    CREATE EXTENSION plpgsql_check;
    CREATE TABLE sample (id bigint);
    CREATE TEMP VIEW ours AS
    SELECT pg_proc.* FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
    WHERE lanname = 'plpgsql' AND (pronamespace = 'snowflake_id'::regnamespace OR proname LIKE 'snowflake%');
    SELECT format('%s, line %s: %s: %s', functionid, lineno, level, message)
    FROM ours, plpgsql_check_function_tb(oid, CASE prorettype WHEN 'trigger'::regtype THEN 'sample'::regclass ELSE 0 END,
                                         fatal_errors => false, extra_warnings => false, anyelememttype => 'sample')";

#[test]
fn the_extension() {
    let server = Server::new("");
    let mut db = server.connect();
    assert_same_lines(&db.run(PROBLEMS), "");
    db.holds("count(*) > 30 FROM ours");
}

#[test]
fn the_plain_sql_edition() {
    let mut server = Setup::new("").init();
    server.start();
    server.psql("postgres", include_str!("../../sql/portable/snowflake_id.sql"));
    let mut db = server.connect();
    assert_same_lines(&db.run(PROBLEMS), "");
    db.holds("count(*) > 3 FROM ours");
}
