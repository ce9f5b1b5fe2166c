//! `snowflake_adopt_all`.

use harness::*;

use super::{FRESH, assert_mentions, new_server, schema, schema_of};

fn application(key: &str, int: &str) -> String {
    include_str!("application.sql").replace("{key}", key).replace("{int}", int)
}

#[test]
fn an_application_ends_as_if_it_had_been_made_with_snowflake_keys() {
    let server = new_server("");
    let mut db = server.connect();
    db.run("CREATE ROLE analyst; CREATE ROLE clerk; CREATE ROLE guest; SET allow_in_place_tablespaces = on");
    db.run("CREATE TABLESPACE elsewhere LOCATION ''");
    let too_new =
        if db.int("SHOW server_version_num") < 150000 { ", security_invoker" } else { "" };
    let application = |key, int| application(key, int).replace(too_new, "");
    server.add_database("native").run(&application("bigint DEFAULT snowflake_id()", "bigint"));
    db.run(
        &application("int GENERATED ALWAYS AS IDENTITY", "int")
            .replace("VALUES (1, ", "OVERRIDING SYSTEM VALUE VALUES (1, "),
    );
    db.run(
        "CREATE FUNCTION rewritten() RETURNS event_trigger LANGUAGE plpgsql
             AS $$ BEGIN RAISE NOTICE 'rewriting %', pg_event_trigger_table_rewrite_oid()::regclass; END $$;
         CREATE EVENT TRIGGER rewritten ON table_rewrite EXECUTE FUNCTION rewritten();
         SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -8",
    );

    let before = schema(&server);
    let call = "SELECT snowflake_adopt_all(also_widen => '_ids$'";
    let planned = db.run(&format!("BEGIN READ ONLY; {call}, dry_run => true); COMMIT"));
    assert_eq!(schema(&server), before);
    db.notices();
    db.expect(&format!("{call})"), &planned);

    let notices = db.notices();
    let mut rewritten: Vec<_> =
        notices.lines().filter_map(|line| line.strip_prefix("rewriting ")).collect();
    rewritten.sort_unstable();
    assert_eq!(
        rewritten,
        ["\"Shop's\".orders", "customers", "lines_one", "lines_rest", "products"]
    );
    db.run("DROP FUNCTION rewritten CASCADE");
    assert_same_lines(&schema(&server), &schema_of(&server, "native"));

    db.expect("TABLE totals", "1|Ada|2");
    db.expect("TABLE a_summary", "1");
    db.fails("TABLE later", "55000", "has not been populated");
    db.expect("SELECT count(*) FROM pg_stats WHERE attname IN ('order_id', 'customer_id')", "4");
    db.expect("SELECT count(*) FROM snowflake_adopt_all()", "0");

    let locks: Vec<_> =
        planned.lines().filter_map(|line| line.strip_prefix("LOCK TABLE ")).collect();
    assert!(locks.len() == 5 && locks.is_sorted(), "{locks:?}");
}

#[test]
fn it_says_what_it_skips_and_what_it_cannot_follow() {
    let server = new_server("");
    let mut db = server.connect();
    db.run(
        r#"CREATE TABLE categories (id serial PRIMARY KEY);
           CREATE TABLE shop_user (id bigserial PRIMARY KEY);
           CREATE TABLE heap (n serial);
           CREATE TABLE pair (tenant int DEFAULT 1, id serial, PRIMARY KEY (tenant, id));
           CREATE TABLE codes (code int PRIMARY KEY);
           CREATE TABLE profile (id serial PRIMARY KEY REFERENCES categories);
           CREATE TABLE short (id bigint PRIMARY KEY DEFAULT snowflake_nextval('js53'));
           CREATE TABLE theirs (id serial PRIMARY KEY, user_id int); ALTER EXTENSION plpgsql ADD TABLE theirs;
           CREATE TEMP TABLE scratch (id serial PRIMARY KEY);
           CREATE TABLE posts (category_id int, "lastUserId" smallint, target_id int, user_ids int[], wide_user_id bigint,
                               code_id int REFERENCES codes, paid int, user_count int);
           CREATE FUNCTION posts_of(p_user_id int, most int, OUT category_id int) RETURN 1;
           CREATE POLICY mine ON categories USING (id = current_setting('app.category')::int);
           CREATE FUNCTION current_user_id() RETURNS int RETURN 1"#,
    );
    let error = db.fails("SELECT snowflake_adopt_all(dry_run => true)", "55000", "keep_narrow");
    let notices = format!("{}\n{}\n{}", db.notices(), error.message(), error.detail().unwrap());
    assert_mentions(
        &notices,
        &[
            "skipping public.heap: it has no primary key",
            "skipping public.pair: primary key pair_pkey is composite",
            "skipping public.codes: its key code is neither serial nor identity",
            "skipping public.profile: its key id takes its values from another table",
            "skipping public.short: its key already has the default",
            "posts.category_id is integer and has no foreign key, but looks as if it holds public.categories.id",
            "\"lastUserId\" is smallint and has no foreign key, but looks as if it holds public.shop_user.id",
            "posts.user_ids is integer[]",
            "posts.target_id is integer and has no foreign key, but looks as if it holds a key",
            "has the integer argument p_user_id",
            "has the integer result category_id",
            "current_user_id() returns integer",
            "policy mine on table public.categories casts a value to integer",
        ],
    );
    assert_eq!(notices.matches("looks as if").count(), 7, "{notices}");
    assert!(!notices.contains("theirs") && !notices.contains("scratch"), "{notices}");

    // One table's adoption does not suspect what is named after another.
    let error = db.fails("SELECT snowflake_adopt_all('{categories}')", "55000", "category_id");
    assert!(!error.hint().unwrap().to_lowercase().contains("user"), "{error:?}");

    let adopted = "SELECT string_agg(tbl::text, ' ' ORDER BY tbl::text) FROM snowflake_id.generated_columns()";
    db.run("SELECT snowflake_adopt_all('{pair,codes,pair}', keep_narrow => 'target_id')");
    db.expect(adopted, "codes pair short");
    db.run("SELECT snowflake_adopt_all(keep_narrow => '(?i)ids?$|mine')");
    db.expect(adopted, "categories codes pair shop_user short");
    db.run("DROP POLICY mine ON categories");
    db.run("SELECT snowflake_adopt_all(also_widen => '(?i)^public.*[a-z]_?ids?$(?<!paid)')");
    db.run("INSERT INTO posts VALUES (snowflake_nextval(), snowflake_nextval(), snowflake_nextval(), ARRAY[snowflake_nextval()])");
    db.expect("SELECT atttypid::regtype FROM pg_attribute WHERE (attrelid, attname) = ('theirs'::regclass, 'user_id')", "integer");

    db.fails("SELECT snowflake_adopt_all(also_widen => '*_id')", "2201B", "also_widen \"*_id\"");
    db.fails("SELECT snowflake_adopt_all(also_widen => '')", "22023", "every column");
    db.fails("SELECT snowflake_adopt_all('{codes,NULL}')", "22023", "must not be null");
    db.fails("SELECT snowflake_adopt_all('{heap}')", "22023", "no primary key");
    db.expect("SELECT count(*) FROM snowflake_adopt_all('{}', also_widen => '%_id')", "0");
    assert_mentions(&db.notices(), &["matches no smallint or integer column"]);
}

#[test]
fn what_cannot_be_made_again_is_refused() {
    let server = new_server("");
    let mut db = server.connect();
    let start =
        format!("{FRESH}; CREATE TABLE t (id serial PRIMARY KEY); CREATE VIEW v AS TABLE t");
    for (obstacle, state, words) in [
        ("CREATE FUNCTION f() RETURNS SETOF v LANGUAGE sql AS 'TABLE v'", "2BP01", "function s.f() depends on a view"),
        ("CREATE FUNCTION f() RETURNS bigint RETURN (SELECT max(id) FROM t)", "2BP01", "function s.f() depends on s.t.id"),
        ("CREATE TABLE kept (copies v[])", "2BP01", "table s.kept depends on a view"),
        (
            "CREATE MATERIALIZED VIEW a AS TABLE t; CREATE VIEW b AS TABLE a; CREATE MATERIALIZED VIEW c AS TABLE b;
             REFRESH MATERIALIZED VIEW a WITH NO DATA",
            "55000",
            "view s.c could not be filled again",
        ),
        ("CREATE VIEW w AS TABLE v; CREATE OR REPLACE VIEW v AS TABLE t UNION TABLE w", "42P17", "in a circle"),
        ("ALTER EXTENSION plpgsql ADD VIEW v", "2BP01", "is tied to extension plpgsql"),
    ] {
        db.run(&format!("{start}; {obstacle}"));
        for dry_run in [true, false] {
            db.fails(&format!("SELECT snowflake_adopt_all(dry_run => {dry_run})"), state, words);
        }
    }
    db.run(&format!("ALTER EXTENSION plpgsql DROP VIEW v; {start}; CREATE VIEW w AS SELECT repeat('x', id) FROM v"));
    let before = schema(&server);
    db.fails("SELECT snowflake_adopt_all()", "42883", "CREATE VIEW s.w");
    assert_eq!(schema(&server), before);

    let mut app = server.connect_as("app");
    db.run("DROP VIEW w; GRANT USAGE ON SCHEMA s TO app; ALTER TABLE t OWNER TO app");
    app.fails("SELECT snowflake_adopt_all()", "42501", "you do not own view s.v");
    db.run("ALTER VIEW v OWNER TO app");
    app.fails("SELECT snowflake_adopt_all()", "42501", "may not create in schema s");
    db.run("GRANT CREATE ON SCHEMA s TO app; CREATE TEMP VIEW mine AS TABLE t; ALTER VIEW mine OWNER TO app");
    app.fails("SELECT snowflake_adopt_all()", "55006", "another connection");
    db.run("DROP VIEW mine");

    // Only its grantor can give a grant again.
    db.run(
        "CREATE ROLE a; CREATE ROLE b; GRANT USAGE ON SCHEMA s TO a, b; GRANT SELECT, INSERT ON v TO a WITH GRANT OPTION;
         SET ROLE a; GRANT INSERT (id) ON v TO b; RESET ROLE",
    );
    app.fails("SELECT snowflake_adopt_all()", "42501", "you may not act as that role");
    db.run("GRANT a, b TO app; REVOKE INSERT ON v FROM a");
    app.fails("SELECT snowflake_adopt_all()", "42501", "has lost the grant option");
    // This leaves the grant from b in front of the one that gives b the option.
    db.run(
        "GRANT INSERT ON v TO a WITH GRANT OPTION; GRANT SELECT ON v TO b WITH GRANT OPTION;
         SET ROLE b; GRANT SELECT ON v TO PUBLIC; SET ROLE a; GRANT SELECT ON v TO b WITH GRANT OPTION;
         RESET ROLE; REVOKE GRANT OPTION FOR SELECT ON v FROM b",
    );
    let grants =
        "SELECT unnest(relacl || attacl)::text FROM pg_class JOIN pg_attribute ON attrelid = oid
                  WHERE oid = 'v'::regclass ORDER BY 1";
    let granted = db.run(grants);
    app.holds(
        "true; SELECT snowflake_adopt_all(); INSERT INTO s.v DEFAULT VALUES RETURNING id > 2 ^ 53",
    );
    db.expect(grants, &granted);
}

#[test]
fn a_dry_run_needs_few_locks_and_warns_that_the_real_run_needs_many() {
    let server = new_server("max_locks_per_transaction = 10\nmax_connections = 10");
    let mut db = server.connect();
    db.run("CREATE TABLE t (id serial, k int, PRIMARY KEY (id, k)) PARTITION BY LIST (k)");
    for k in 0..100 {
        db.run(&format!("CREATE TABLE t{k} PARTITION OF t FOR VALUES IN ({k})"));
    }
    db.run("BEGIN; SELECT snowflake_adopt_all('{t}', dry_run => true)");
    db.expect(
        "SELECT count(*) FROM pg_locks JOIN pg_class ON oid = relation WHERE relispartition",
        "0",
    );
    assert_mentions(&db.notices(), &["may fail with \"out of shared memory\""]);
}

#[test]
fn what_arrives_while_it_waits_for_a_lock_is_adopted_too() {
    let server = new_server("statement_timeout = 60s");
    let (mut db, mut other) = (server.connect(), server.connect());
    db.run("CREATE TABLE t (id serial PRIMARY KEY); CREATE VIEW v AS TABLE t");
    other.run("BEGIN; CREATE TABLE late (t_id int REFERENCES t)");
    std::thread::scope(|scope| {
        scope.spawn(|| db.run("SELECT snowflake_adopt_all()"));
        wait_until("it waits", || {
            other.int("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1
        });
        other.run("COMMIT");
    });
    db.run("INSERT INTO v DEFAULT VALUES; INSERT INTO late TABLE t");
}
