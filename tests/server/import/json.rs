//! `snowflake_to_jsonb()`.

use harness::*;

#[test]
fn every_bigint_is_a_string_and_all_else_is_as_in_to_jsonb() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        r#"CREATE DOMAIN key AS bigint; CREATE DOMAIN inner_key AS key; CREATE DOMAIN keys AS inner_key[];
           CREATE TYPE pair AS (id bigint, n int);
           CREATE TABLE t (gone int, id bigint, "Small one" key, none bigint, grid bigint[], keys keys,
                           empty bigint[], pairs pair[], n int, sum numeric, ints int[], doc jsonb, spot point);
           ALTER TABLE t DROP COLUMN gone;
           INSERT INTO t VALUES (9223372036854775807, -1, NULL, '{{1,NULL},{3,4}}', '{5}', '{}', '{"(6,7)",NULL}',
                                 8, 9007199254740993, '{9}', '{"id": 10}', '(1,2)')"#,
    );
    let expected = r#"'{"id": "9223372036854775807", "Small one": "-1", "none": null,
        "grid": [["1", null], ["3", "4"]], "keys": ["5"], "empty": [], "pairs": [{"id": "6", "n": 7}, null],
        "n": 8, "sum": 9007199254740993, "ints": [9], "doc": {"id": 10}, "spot": "(1,2)"}'::jsonb"#;
    let expected = db.run(&format!("SELECT {expected}"));
    db.expect("SELECT snowflake_to_jsonb(t) FROM t", &expected);
    db.expect("SELECT snowflake_to_jsonb(r) FROM (SELECT * FROM t OFFSET 0) AS r", &expected);
    db.expect("SELECT snowflake_to_jsonb(NULL::t) IS NULL, snowflake_to_jsonb(1::key)", "t|\"1\"");
}

#[test]
fn nested_stored_and_odd_values_keep_their_shape() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE DOMAIN keys AS bigint[]; CREATE TYPE mood AS ENUM ('calm');
         CREATE TYPE pair AS (id bigint, moods mood[]); CREATE DOMAIN checked AS pair;
         CREATE TABLE t (gone text, lists keys[], pair checked, shifted bigint[], span int8range, long bigint[]);
         INSERT INTO t VALUES ('x', ARRAY['{1,2}'::keys, NULL::keys, '{3}'::keys], '(4,{calm})', '[5:6]={7,8}', '[1,2)',
                               ARRAY(SELECT generate_series(1, 50000)));
         ALTER TABLE t DROP gone, ADD late bigint DEFAULT -9223372036854775808",
    );
    db.holds(
        r#"snowflake_to_jsonb(t) - 'long' = '{"lists": [["1", "2"], null, ["3"]], "shifted": ["7", "8"],
           "pair": {"id": "4", "moods": ["calm"]}, "span": "[1,2)", "late": "-9223372036854775808"}' FROM t"#,
    );
    db.holds("snowflake_to_jsonb(t) -> 'long' = to_jsonb(long::text[]) FROM t");
    db.holds("snowflake_to_jsonb(long) = to_jsonb(long::text[]) FROM t");
    db.expect("SELECT snowflake_to_jsonb(1.50), snowflake_to_jsonb(ROW())", "1.50|{}");
}

#[test]
fn a_record_inside_another_has_strings_too() {
    let server = Server::new("");
    server.connect().expect(
        "SELECT snowflake_to_jsonb(ROW(1, ROW(2::bigint), ARRAY[ROW(3::bigint)]))",
        r#"{"f1": 1, "f2": {"f1": "2"}, "f3": [{"f1": "3"}]}"#,
    );
}

#[test]
fn the_plain_sql_edition_refuses_a_record_whose_types_it_cannot_see() {
    let mut server = Setup::new("").init();
    server.start();
    let mut db = server.connect();
    db.run(include_str!("../../../sql/portable/snowflake_id.sql"));
    db.fails("SELECT snowflake_to_jsonb(ROW(1, ROW(2::bigint)))", "0A000", "anonymous record");
}

#[test]
fn one_trigger_serves_tables_of_any_shape() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(
        "CREATE TABLE audit (n serial, old jsonb, new jsonb);
         CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO audit (old, new) VALUES (snowflake_to_jsonb(OLD), snowflake_to_jsonb(NEW));
             RETURN NULL;
         END $$;
         CREATE TABLE a (id bigint); CREATE TABLE b (id int, a bigint);
         CREATE TRIGGER audit AFTER INSERT OR UPDATE ON a FOR EACH ROW EXECUTE FUNCTION audit();
         CREATE TRIGGER audit AFTER INSERT ON b FOR EACH ROW EXECUTE FUNCTION audit();
         INSERT INTO a VALUES (1); INSERT INTO b VALUES (2, 1);
         ALTER TABLE a ALTER id TYPE int, ADD b bigint; UPDATE a SET b = 2",
    );
    db.expect(
        "SELECT old, new FROM audit ORDER BY n",
        r#"|{"id": "1"}
|{"a": "1", "id": 2}
{"b": null, "id": 1}|{"b": "2", "id": 1}"#,
    );
}
