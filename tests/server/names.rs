//! Column names as people type them.

use harness::*;

#[test]
fn a_column_is_found_by_its_stored_name_or_as_sql_would_find_it() {
    let server = Server::new("");
    let mut db = server.connect();
    db.run(r#"CREATE TABLE t (id int, "userId" int, "a b" int, "KEY" int, key int)"#);
    let find = |spelling: &str| format!("SELECT snowflake_id.find_column('t', '{spelling}')");
    for (spelling, column) in [
        ("ID", "id"),
        (" public.T.Id ", "id"),
        ("userId", "userId"),
        (r#""userId""#, "userId"),
        ("a b", "a b"),
        (r#""KEY""#, "KEY"),
        ("key", "key"),
    ] {
        db.expect(&find(spelling), column);
    }
    db.fails(&find("KEY"), "42702", r#"could be column "KEY" or column key"#);
    db.fails(&find("userid"), "42703", r#"Perhaps you meant '"userId"'"#);
    for spelling in ["other.id", "ctid", "", "\"id"] {
        db.fails(&find(spelling), "42703", "public.t has no column");
    }
}
