//! plpgsql_check finds nothing wrong in any PL/pgSQL function, in either edition.

use harness::*;

/// The parts of Citus, TimescaleDB and pgcrypto that some functions name, so that those can be checked too.
const OTHER_CATALOGS: &str = r#"
    SET allow_system_table_mods = on;
    CREATE TABLE pg_catalog.pg_dist_partition (logicalrelid regclass, partkey text, colocationid int, repmodel "char");
    CREATE TABLE pg_catalog.pg_dist_shard (logicalrelid regclass);
    CREATE TABLE pg_catalog.pg_dist_placement (shardid bigint);
    CREATE TABLE pg_catalog.pg_dist_object (classid oid, objid oid);
    CREATE TABLE pg_catalog.pg_dist_local_group (groupid int);
    CREATE TABLE pg_catalog.pg_dist_authinfo (nodeid int, rolename name, authinfo text);
    CREATE TABLE pg_catalog.pg_dist_node (nodeid int, groupid int, nodename text, nodeport int,
        hasmetadata bool, isactive bool, noderole text, metadatasynced bool);
    CREATE FUNCTION pg_catalog.relation_is_a_known_shard(regclass) RETURNS bool RETURN false;
    CREATE FUNCTION pg_catalog.run_command_on_workers(text)
        RETURNS TABLE (nodename text, nodeport int, success bool, result text)
        LANGUAGE sql AS 'SELECT NULL, 0, false, NULL';
    CREATE SCHEMA extensions;
    CREATE FUNCTION extensions.encrypt(bytea, bytea, text) RETURNS bytea RETURN $1;
    CREATE FUNCTION public.encrypt(bytea, bytea, text) RETURNS bytea RETURN $1;
    CREATE SCHEMA timescaledb_information;
    CREATE TABLE timescaledb_information.dimensions (hypertable_schema name, hypertable_name name,
        column_name name, dimension_type text, integer_interval bigint)"#;

const OURS: &str = "
    SELECT pg_proc.oid FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
    WHERE lanname = 'plpgsql' AND (pronamespace = 'snowflake_id'::regnamespace OR proname LIKE 'snowflake%')";

/// A trigger function is checked as if it were on the table `sample`. The one warning that is left
/// out is for implicit casts, such as that of `'{}'` to an array.
const PROBLEMS: &str = "
    CREATE TEMP TABLE snowflake_backdated (tick bigint, id bigint);
    SELECT format('%s, line %s: %s: %s', functionid, lineno, level, message)
    FROM pg_proc, plpgsql_check_function_tb(oid, CASE prorettype WHEN 'trigger'::regtype THEN 'sample'::regclass ELSE 0 END,
                                            fatal_errors => false, extra_warnings => false, anyelememttype => 'sample')
    WHERE message <> 'target type is different type than source type'";

/// Each function gets a new connection. plpgsql_check 2.3 frees the plans of a function that it has
/// checked, and the server may crash if the check of another function then runs it to fold a constant.
fn problems(server: &Server) -> String {
    let check = |oid| server.connect().run(&format!("{PROBLEMS} AND oid = {oid}"));
    let functions = server.connect().run(OURS);
    functions.lines().map(check).filter(|found| !found.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Checks every PL/pgSQL function that a script creates, and sees that a fault would be found.
fn assert_all_pass(server: &Server, script: &str) {
    let mut db = server.connect();
    db.run(OTHER_CATALOGS);
    db.run("CREATE EXTENSION plpgsql_check; CREATE TABLE sample (id bigint)");
    assert_same_lines(&problems(server), "");
    let declarations = script.lines().filter(|line| !line.trim_start().starts_with("--"));
    let declared = declarations.filter(|line| line.contains("LANGUAGE plpgsql")).count();
    let checked = db.run(OURS).lines().count();
    // A few declarations are of functions that the script drops again, or that others create later.
    assert!(checked + 10 >= declared && declared > 50, "checked {checked} of {declared}");
    db.run("CREATE FUNCTION snowflake_id.faulty() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN missing; END'");
    assert!(problems(server).contains("column \"missing\" does not exist"));
}

#[test]
fn the_extension() {
    let assemble = manual::root().join("scripts/assemble-sql");
    let script = output(std::process::Command::new(assemble).arg("install"));
    let server = Server::new("");
    assert_all_pass(&server, &script);
}

#[test]
fn the_plain_sql_edition() {
    let mut server = Setup::new("").init();
    server.start();
    let script = include_str!("../../sql/portable/snowflake_id.sql");
    server.psql("postgres", script);
    assert_all_pass(&server, script);
}
