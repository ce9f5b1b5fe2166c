//! plpgsql_check finds nothing wrong in any PL/pgSQL function, in either edition.

use harness::*;

/// The parts of Citus and TimescaleDB that some functions name, so that those can be checked too.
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
    CREATE SCHEMA timescaledb_information;
    CREATE TABLE timescaledb_information.dimensions (hypertable_schema name, hypertable_name name,
        column_name name, dimension_type text, integer_interval bigint)"#;

/// A trigger function is checked as if it were on the table `sample`. The one warning that is left
/// out is for implicit casts, such as that of `'{}'` to an array.
const PROBLEMS: &str = "
    CREATE EXTENSION plpgsql_check;
    CREATE TABLE sample (id bigint);
    CREATE TEMP VIEW ours AS
    SELECT pg_proc.* FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
    WHERE lanname = 'plpgsql' AND (pronamespace = 'snowflake_id'::regnamespace OR proname LIKE 'snowflake%');
    SELECT format('%s, line %s: %s: %s', functionid, lineno, level, message)
    FROM ours, plpgsql_check_function_tb(oid, CASE prorettype WHEN 'trigger'::regtype THEN 'sample'::regclass ELSE 0 END,
                                         fatal_errors => false, extra_warnings => false, anyelememttype => 'sample')
    WHERE message <> 'target type is different type than source type'";

#[test]
fn the_extension() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(OTHER_CATALOGS);
    assert_same_lines(&db.run(PROBLEMS), "");
    db.holds("count(*) > 30 FROM ours");
}

#[test]
fn the_plain_sql_edition() {
    let mut server = Setup::new("").init();
    server.start();
    server.psql("postgres", include_str!("../../sql/portable/snowflake_id.sql"));
    let mut db = server.connect();
    db.run(OTHER_CATALOGS);
    assert_same_lines(&db.run(PROBLEMS), "");
    db.holds("count(*) > 3 FROM ours");
}
