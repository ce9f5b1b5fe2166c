//! What frameworks need of the extension itself: `snowflake_id()`, and a schema made beforehand.

use harness::*;

#[test]
fn the_alias_is_a_generator_like_any_other() {
    let server = Server::new("snowflake_id.worker_id = 1");
    let mut db = server.connect();
    let calls = ["snowflake_nextval()", "snowflake_id()", "snowflake_nextval()"];
    assert_ascending(&calls.map(|call| db.int(&format!("SELECT {call}"))));
    db.holds("snowflake_id('js53') = snowflake_lastval()");

    for (table, call) in [("plain", "snowflake_id()"), ("small", "snowflake_id('js53')")] {
        db.run(&format!("CREATE TABLE {table} (id bigint PRIMARY KEY DEFAULT {call}, n int)"));
    }
    copy_inserts_in_batches(&mut db);

    db.run("CREATE TABLE narrow (id int DEFAULT snowflake_id())");
    db.holds("problem LIKE '%narrow%' FROM snowflake_check() WHERE severity = 'error'");

    db.expect("SELECT snowflake_adopt('plain'), snowflake_adopt('small', layout => 'js53')", "");
    let error = db.try_text("SELECT snowflake_adopt('small')").unwrap_err();
    assert!(error.as_db_error().unwrap().message().contains("js53"), "{error:?}");
}

/// A batch is one WAL record for a page of rows, so it writes less than row by row does.
fn copy_inserts_in_batches(db: &mut Db) {
    db.run("CREATE TABLE by_row (id bigint PRIMARY KEY DEFAULT snowflake_id() + random()::int * 0, n int)");
    let [by_row, plain, small] = ["by_row", "plain", "small"].map(|table| {
        let start = db.run("SELECT pg_current_wal_insert_lsn()");
        db.copy(&format!("{table} (n)"), 20_000).unwrap();
        db.int(&format!("SELECT pg_current_wal_insert_lsn() - '{start}'"))
    });
    assert!(plain.max(small) * 10 < by_row * 8, "{plain} and {small} bytes against {by_row}");
}

#[test]
fn an_empty_schema_of_a_superuser_is_taken_over() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run("DROP EXTENSION snowflake_id; CREATE ROLE app LOGIN");
    for (preparation, cause) in [
        ("ALTER SCHEMA snowflake_id OWNER TO app", "its owner app is not a superuser"),
        ("GRANT CREATE ON SCHEMA snowflake_id TO app", "app may create objects"),
        ("GRANT CREATE ON SCHEMA snowflake_id TO PUBLIC", "PUBLIC may create objects"),
        (
            "CREATE FUNCTION snowflake_id.f() RETURNS int RETURN 1",
            "holds function snowflake_id.f()",
        ),
    ] {
        let script =
            format!("CREATE SCHEMA snowflake_id; {preparation}; CREATE EXTENSION snowflake_id");
        db.fails(&script, "42P06", cause);
    }

    db.run("CREATE SCHEMA snowflake_id; CREATE EXTENSION snowflake_id");
    server.connect_as("app").nextval();
    assert!(!server.dump("postgres").contains("CREATE SCHEMA"));
    db.run("DROP EXTENSION snowflake_id");
    db.holds("to_regnamespace('snowflake_id') IS NULL");
}

#[test]
fn a_database_with_its_own_function_is_told_how_to_keep_it() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "DROP EXTENSION snowflake_id;
         CREATE FUNCTION snowflake_id(shard int DEFAULT 7) RETURNS bigint RETURN shard;
         CREATE TABLE t (id bigint DEFAULT snowflake_id())",
    );
    let error = db.fails("CREATE EXTENSION snowflake_id", "42723", "public.snowflake_id(integer)");
    let between = |start: &str, end: &str| {
        error.hint().unwrap().split_once(start).unwrap().1.split_once(end).unwrap().0
    };
    let rename = format!("{}; CREATE EXTENSION snowflake_id", between("Run ", ", and try"));
    for (way, schema) in [(&*rename, "public"), (between("its own: ", "."), "ids")] {
        db.run(&format!("BEGIN; {way}"));
        db.expect("INSERT INTO t DEFAULT VALUES RETURNING id", "7");
        db.holds(&format!("{schema}.snowflake_id() > 2^53"));
        db.run("ROLLBACK");
    }
}

#[test]
fn a_clash_with_any_public_function_is_explained() {
    let server = Server::new("");
    let mut db = server.connect();
    let shortest_calls = db.run(
        "SELECT DISTINCT format('%s(%s)', proname,
                    array_to_string((proargtypes::regtype[])[:pronargs - pronargdefaults - 1], ', '))
         FROM pg_proc WHERE pronamespace = 'public'::regnamespace",
    );
    db.run("DROP EXTENSION snowflake_id");
    assert!(shortest_calls.lines().count() > 30);
    for call in shortest_calls.lines().filter(|call| !call.contains("snowflake_layout")) {
        let own = format!("CREATE FUNCTION {call} RETURNS int LANGUAGE sql AS 'SELECT 1'");
        db.fails(&format!("{own}; CREATE EXTENSION snowflake_id"), "42723", "RENAME TO own_");
    }
}

#[test]
fn a_function_of_the_same_name_that_takes_other_arguments_is_left_alone() {
    let server = Server::new("");
    let mut db = server.connect();
    let overloads = db.run(
        "SELECT DISTINCT format('CREATE FUNCTION %s(point) RETURNS int RETURN 1;', proname)
         FROM pg_proc WHERE pronamespace = 'public'::regnamespace",
    );
    db.run(&format!("DROP EXTENSION snowflake_id; {overloads} CREATE EXTENSION snowflake_id"));
    db.expect(
        "SELECT DISTINCT proacl IS NULL, obj_description(oid) IS NULL FROM pg_proc
         WHERE pronamespace = 'public'::regnamespace AND proargtypes[0] = 'point'::regtype",
        "t|t",
    );
    db.nextval();
    db.expect("SELECT count(*) FROM snowflake_health() WHERE severity = 'error'", "0");
}
