//! Moving existing tables to snowflake keys.

mod all_tables;
mod code;
mod copies;
mod existing_ids;
mod kept;
mod narrow;
mod one_table;
mod online;
mod online_schemas;
mod random;
mod rights;
mod sequences;
mod unadopt;

use std::sync::LazyLock;

use harness::*;

/// A server as `Server::new` makes it, from a copy of one data directory, which is far quicker.
fn new_server(conf: &str) -> Server {
    static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut first = Server::new("");
        first.stop();
        output(program("tar").args(["-cf", "data.tar", "data"]).current_dir(first.dir()));
        std::fs::read(first.dir().join("data.tar")).unwrap()
    });
    let mut server = Setup::new(conf).blank();
    server.write("data.tar", &*ARCHIVE);
    output(program("tar").args(["-xf", "data.tar"]).current_dir(server.dir()));
    server.start();
    server
}

/// Adopts, after checking that a dry run says the same and changes nothing. Returns the statements.
#[track_caller]
fn adopt(db: &mut Db, arguments: &str) -> String {
    let before = catalog_versions(db);
    let planned = db.run(&format!(
        "BEGIN READ ONLY; SELECT snowflake_adopt({arguments}, dry_run => true); COMMIT"
    ));
    assert_eq!(catalog_versions(db), before);
    db.notices();
    db.expect(&format!("SELECT snowflake_adopt({arguments})"), &planned);
    assert_ne!(catalog_versions(db), before);
    planned
}

#[track_caller]
fn refused(db: &mut Db, arguments: &str, state: &str, words: &str) {
    let before = catalog_versions(db);
    for dry_run in [true, false] {
        let error = db.fails(
            &format!("SELECT snowflake_adopt({arguments}, dry_run => {dry_run})"),
            state,
            words,
        );
        assert!(error.hint().is_some());
    }
    assert_eq!(catalog_versions(db), before);
}

/// Asserts that all three functions refuse table `t` alike, and change nothing. Returns the error's
/// whole text. Of the three, `snowflake_adopt` alone may name a view or the like first.
#[track_caller]
fn all_refuse(db: &mut Db, state: &str, words: &str) -> String {
    let before = catalog_versions(db);
    let texts = ["adopt_all('{t}')", "adopt_online('t')", "adopt('t')"].map(|call| {
        let error = db.try_text(&format!("SELECT snowflake_{call}")).expect_err(words);
        let error = error.as_db_error().unwrap();
        let text =
            [Some(error.message()), error.detail(), error.hint()].map(Option::unwrap_or_default);
        let text = text.join("\n");
        assert!(text.contains(words), "no \"{words}\" from {call} in:\n{text}");
        assert!(call == "adopt('t')" || error.code().code() == state, "{error:?}");
        text
    });
    assert_eq!(catalog_versions(db), before);
    texts[0].clone()
}

/// An argument as a hint gives it, such as `keep_narrow => '...'`.
#[track_caller]
fn pasted(hint: &str, argument: &str) -> String {
    let start = hint.find(&format!("{argument} => ")).expect(hint);
    hint[start..].split_inclusive("$'").next().unwrap().into()
}

/// Changes whenever a row is written in a catalog that describes tables or what is on them.
fn catalog_versions(db: &mut Db) -> String {
    let catalogs = "class attribute attrdef constraint index inherits sequence trigger rewrite \
                    policy statistic_ext proc type depend description";
    let queries: Vec<_> = catalogs
        .split(' ')
        .map(|name| format!("SELECT '{name}', count(*), sum(xmin::text::bigint) FROM pg_{name}"))
        .collect();
    db.run(&format!("{} ORDER BY 1", queries.join(" UNION ALL ")))
}

fn schema(server: &Server) -> String {
    schema_of(server, "postgres")
}

fn schema_of(server: &Server, database: &str) -> String {
    let dump = output(server.tool("pg_dump").args(["--schema-only", database]));
    dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_mentions(notices: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(notices.contains(phrase), "no \"{phrase}\" in:\n{notices}");
    }
}

/// Starts again with an empty schema `s`, first on the search path.
const FRESH: &str = "DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; SET search_path = s, public";
