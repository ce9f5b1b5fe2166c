//! Moving existing tables to snowflake keys.

mod all_tables;
mod existing_ids;
mod one_table;
mod online;
mod unadopt;

use harness::*;

/// Adopts, after checking that a dry run says the same and changes nothing. Returns the statements.
#[track_caller]
fn adopt(server: &Server, db: &mut Db, arguments: &str) -> String {
    let before = schema(server);
    let planned = db.run(&format!(
        "BEGIN READ ONLY; SELECT snowflake_adopt({arguments}, dry_run => true); COMMIT"
    ));
    assert_eq!(schema(server), before);
    db.notices();
    db.expect(&format!("SELECT snowflake_adopt({arguments})"), &planned);
    planned
}

#[track_caller]
fn refused(server: &Server, db: &mut Db, arguments: &str, state: &str, words: &str) {
    let before = schema(server);
    for dry_run in [true, false] {
        let error = db.fails(
            &format!("SELECT snowflake_adopt({arguments}, dry_run => {dry_run})"),
            state,
            words,
        );
        assert!(error.hint().is_some());
    }
    assert_eq!(schema(server), before);
}

fn schema(server: &Server) -> String {
    schema_of(server, "postgres")
}

fn schema_of(server: &Server, database: &str) -> String {
    let dump = output(server.tool("pg_dump").args(["--schema-only", database]));
    dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
}

/// Compares two dumps, and shows only the lines that differ.
#[track_caller]
fn assert_same_lines(got: &str, expected: &str) {
    let only = |a: &str, b: &str| -> Vec<String> {
        a.lines().filter(|line| !b.lines().any(|other| other == *line)).map(String::from).collect()
    };
    assert_eq!((only(got, expected), only(expected, got)), (vec![], vec![]), "(extra, missing)");
    assert_eq!(got.lines().count(), expected.lines().count());
}

#[track_caller]
fn assert_mentions(notices: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(notices.contains(phrase), "no \"{phrase}\" in:\n{notices}");
    }
}

/// Starts again with an empty schema `s`, first on the search path.
const FRESH: &str = "DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; SET search_path = s, public";
