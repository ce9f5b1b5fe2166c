//! The SQL surface: what a release promises, wherever it is installed.

use harness::*;

#[test]
fn a_fresh_install_matches_the_snapshot() {
    let server = Server::new("");
    let surface = server.psql("postgres", include_str!("../surface/describe.sql")) + "\n";
    let version =
        server.connect().run("SELECT extversion FROM pg_extension WHERE extname = 'snowflake_id'");
    let path = format!("{}/surface/{version}.txt", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("SNOWFLAKE_WRITE_SURFACE").is_some() {
        std::fs::write(&path, &surface).unwrap();
    }
    assert_same_lines(&surface, &std::fs::read_to_string(path).unwrap());
}

#[test]
fn every_object_has_a_comment() {
    let server = Server::new("");
    server.connect().expect(
        "SELECT count(*) > 60, string_agg(pg_describe_object(classid, objid, 0), ', ') FILTER (
                    WHERE obj_description(objid, classid::regclass::name) IS NULL)
         FROM pg_depend
         WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'snowflake_id')
           AND NOT (classid = 'pg_type'::regclass
                    AND objid IN (SELECT oid FROM pg_type WHERE typrelid <> 0 OR typelem <> 0))",
        "t|",
    );
}

#[test]
fn it_installs_into_any_schema_and_leaves_nothing_behind() {
    let server = Server::new("snowflake_id.worker_id = 1");
    let mut db = server.connect();
    db.run("DROP EXTENSION snowflake_id; SET search_path = ''");
    for schema in ["\"My Ids\"", "snowflake_id"] {
        db.run(&format!(
            "CREATE SCHEMA {schema}; CREATE EXTENSION snowflake_id SCHEMA {schema};
             CREATE TABLE public.t (id serial PRIMARY KEY, n int, small int DEFAULT {schema}.snowflake_nextval('js53'));
             SELECT {schema}.snowflake_adopt('public.t', layout => 'pgedge')"
        ));
        db.expect(&format!("SELECT count(*) FROM {schema}.snowflake_check()"), "1");
        db.run("ALTER TABLE public.t DROP small");
        db.copy("public.t (n)", 10).unwrap();
        db.holds(&format!("bool_and({schema}.snowflake_during(id, now() - interval '1 min', 'infinity', 'pgedge')) FROM public.t"));
        db.fails("DROP EXTENSION snowflake_id", "2BP01", "");
        db.run(&format!("DROP TABLE public.t; DROP EXTENSION snowflake_id; DROP SCHEMA {schema}"));
        db.holds("to_regnamespace('snowflake_id') IS NULL");
    }
}
