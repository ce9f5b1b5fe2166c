//! What becomes of a key's old sequence, and of the code that uses it.

use super::{FRESH, adopt, all_refuse, assert_mentions, new_server};

const TABLES: &str = "CREATE TABLE t (id serial PRIMARY KEY, n int);
                      CREATE TABLE lines (t_id int REFERENCES t); CREATE SEQUENCE other";

fn trigger(on: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
         CREATE TRIGGER g {on} FOR EACH ROW EXECUTE FUNCTION f('t_id_seq')"
    )
}

#[test]
fn every_use_of_the_old_sequence_is_refused() {
    let server = new_server("");
    let mut db = server.connect();
    let default = |value: &str| format!("ALTER TABLE lines ALTER t_id SET DEFAULT {value}");
    let function =
        |body: &str| format!("CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS $${body}$$");
    let in_default = "default value for column t_id of table s.lines";
    for (user, object) in [
        (default("currval('t_id_seq')"), in_default),
        (default("currval('t_id_seq'::text)"), in_default),
        (default("currval(pg_get_serial_sequence('s.t', 'id'))"), in_default),
        (
            "CREATE VIEW v AS TABLE t; ALTER VIEW v ALTER id SET DEFAULT nextval('t_id_seq')"
                .into(),
            "default value for column id of view s.v",
        ),
        (default("lastval()"), in_default),
        (default("currval(pg_get_serial_sequence('t'::regclass::text, lower('ID')))"), in_default),
        (default("currval('t' || '_id_seq')"), in_default),
        (function("SELECT CURRVAL ( 's.\"t_id_seq\"' )"), "function s.f()"),
        (function("SELECT nextval('T_ID_SEQ')"), "function s.f()"),
        (function("SELECT last_value FROM t_id_seq"), "function s.f()"),
        (function("SELECT currval(pg_get_serial_sequence('t', 'id')::regclass)"), "function s.f()"),
        (function("INSERT INTO t DEFAULT VALUES; SELECT lastval()"), "function s.f()"),
        ("CREATE FUNCTION f() RETURNS bigint RETURN currval('t_id_seq')".into(), "function s.f()"),
        (
            trigger("AFTER INSERT ON t", "PERFORM currval(TG_TABLE_NAME || '_id_seq')"),
            "function s.f()",
        ),
        (
            trigger("BEFORE INSERT ON lines", "NEW.t_id := currval(TG_ARGV[0])"),
            "trigger g on table s.lines",
        ),
        ("CREATE VIEW v AS SELECT currval('t_id_seq')".into(), "view s.v"),
        (
            "CREATE RULE r AS ON INSERT TO t DO INSERT INTO lines VALUES (currval('t_id_seq'))"
                .into(),
            "rule r on table s.t",
        ),
        (
            "CREATE POLICY p ON lines USING (currval('t_id_seq') > 0)".into(),
            "policy p on table s.lines",
        ),
        (
            format!(
                "CREATE TABLE u (id int DEFAULT nextval('t_id_seq')); {}",
                function("SELECT currval('t_id_seq')")
            ),
            "function s.f()",
        ),
    ] {
        db.run(&format!("{FRESH}; {TABLES}; {user}"));
        all_refuse(&mut db, "2BP01", &format!("{object} uses sequence s.t_id_seq"));
    }

    db.run(&format!(
        "{FRESH}; CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY); {};
         CREATE FUNCTION second() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN currval(''t_id_seq''); END'",
        function("SELECT currval('t_id_seq')")
    ));
    assert_mentions(&all_refuse(&mut db, "2BP01", "s.f() uses"), &["s.second() uses"]);

    for harmless in [
        function("SELECT currval('other') -- not currval('t_id_seq')\n FROM t"),
        trigger("AFTER INSERT ON t", "PERFORM currval('other')").replace("'t_id_seq'", ""),
        format!(
            "CREATE SCHEMA twin CREATE SEQUENCE t_id_seq; {}",
            function("SELECT currval('twin.t_id_seq')")
        ),
    ] {
        db.run(&format!("{FRESH}; {TABLES}; {harmless}"));
        adopt(&mut db, "'t'");
    }
}

#[test]
fn names_are_read_alike_in_every_locale() {
    let server = new_server("");
    server.connect().run(
        "CREATE DATABASE turkish TEMPLATE template0 ENCODING 'UTF8' LOCALE_PROVIDER icu ICU_LOCALE 'tr' LOCALE 'C'",
    );
    let mut db = server.connect_to("turkish");
    db.run(
        r#"CREATE EXTENSION snowflake_id; CREATE TABLE "Ürün Items" ("ID" serial PRIMARY KEY, n int);
           CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS $$ SELECT currval('"Ürün Items_ID_seq"') $$;
           CREATE TABLE заказы (номер serial PRIMARY KEY, сумма int);
           CREATE FUNCTION g() RETURNS void LANGUAGE plpgsql
               AS 'DECLARE один INT; два INT; BEGIN SELECT номер, сумма INTO один, два FROM заказы; END'"#,
    );
    let error =
        db.fails("SELECT snowflake_adopt_all()", "2BP01", "function public.f() uses sequence");
    assert_eq!(
        error.detail(),
        Some("Also, function public.g() has the int variable один, which its body uses for a key.")
    );
}

#[test]
fn the_old_sequence_is_dropped_unless_something_else_draws_from_it() {
    let server = new_server("");
    let mut db = server.connect();
    for key in [
        "CREATE TABLE t (id serial PRIMARY KEY)",
        "CREATE TABLE t (id bigserial PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE p PARTITION OF t DEFAULT",
        "CREATE SEQUENCE t_id_seq; CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval('t_id_seq'))",
        "CREATE SEQUENCE t_id_seq; CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval('t_id_seq'::text))",
        "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY DEFAULT nextval('t_id_seq'))",
    ] {
        db.run(&format!(
            "{FRESH}; {key}; INSERT INTO t DEFAULT VALUES; SELECT snowflake_adopt_all()"
        ));
        db.holds("true; INSERT INTO t DEFAULT VALUES RETURNING id > 2 ^ 53");
        db.fails("SELECT currval('t_id_seq')", "42P01", "does not exist");
        // Django's loaddata ends with this.
        db.expect("SELECT setval(pg_get_serial_sequence('t', 'id'), max(id)) FROM t", "");
    }

    db.run(&format!(
        "{FRESH}; CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE u (id int DEFAULT nextval('t_id_seq'));
         CREATE FUNCTION next_u() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('t_id_seq') $$"
    ));
    adopt(&mut db, "'t'");
    assert_mentions(&db.notices(), &["sequence s.t_id_seq stays"]);
    db.expect(
        "INSERT INTO u DEFAULT VALUES RETURNING id, next_u(), pg_get_serial_sequence('t', 'id')",
        "1|2|",
    );
    db.expect("SELECT count(*) FROM snowflake_adopt('t')", "0");
}

#[test]
fn a_sequence_that_was_left_behind_is_named_and_then_dropped() {
    let server = new_server("snowflake_id.node_id = 1");
    let mut db = server.connect();
    let findings = "SELECT code, object FROM snowflake_health()";
    db.run(
        "CREATE TABLE t (id bigserial PRIMARY KEY); CREATE TABLE serial (id bigserial PRIMARY KEY);
         CREATE SEQUENCE u_id_seq; CREATE TABLE u (id bigint DEFAULT snowflake_nextval());
         ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval();
         CREATE TABLE lines (t_id bigint DEFAULT currval('t_id_seq'))",
    );
    db.expect(
        findings,
        "sequence_left_behind|public.t_id_seq\nsequence_left_behind|public.u_id_seq",
    );
    db.fails("SELECT snowflake_adopt('t')", "2BP01", "uses sequence public.t_id_seq");

    // Rails's fixtures fail on a default that contains "nextval" and has no sequence.
    db.run("DROP TABLE lines; DROP SEQUENCE u_id_seq");
    assert_eq!(
        adopt(&mut db, "'t'"),
        "ALTER TABLE public.t ALTER COLUMN id SET DEFAULT public.snowflake_id();\nDROP SEQUENCE public.t_id_seq;"
    );
    db.expect(findings, "");
    assert!(adopt(&mut db, "'serial'").contains("SET DEFAULT public.snowflake_id();"));
}

#[test]
fn a_role_that_could_insert_still_can() {
    let server = new_server("");
    let mut db = server.connect();
    let mut roles = ["owner", "app", "viewer", "writer"].map(|role| server.connect_as(role));
    db.run(
        "REVOKE EXECUTE ON FUNCTION snowflake_id(), snowflake_id(snowflake_layout) FROM PUBLIC;
         CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, n int); ALTER TABLE t OWNER TO owner;
         CREATE VIEW v AS SELECT n FROM t; CREATE ROLE reader; GRANT SELECT ON t TO reader;
         GRANT INSERT (n) ON t TO app; GRANT INSERT ON v TO viewer; GRANT pg_write_all_data TO writer",
    );
    roles[0].fails(
        "SELECT snowflake_adopt('t')",
        "42501",
        "app may insert, but may not call the new default",
    );
    db.run("SELECT snowflake_adopt('t', layout => 'js53')");
    for (role, target) in roles.iter_mut().zip(["t", "t", "v", "t"]) {
        role.run(&format!("INSERT INTO {target} (n) VALUES (1)"));
    }
    db.holds("NOT has_function_privilege('reader', 'snowflake_id(snowflake_layout)', 'EXECUTE')");
}
