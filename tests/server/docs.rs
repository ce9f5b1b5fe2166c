//! Runs the manual's SQL, and follows its links.
//!
//! A page's `sql` blocks run in order on a new server. A line `-- => text` gives the last line that
//! the statement before it prints. A block with a name after `sql` has a test of its own.

use harness::manual::{blocks, example, fenced, files_under, root};
use harness::*;

/// Returns how many results it checked.
fn run_page(mut server: Server, page: &str, prelude: &str) -> usize {
    server.start();
    let script = blocks(page, "sql").concat().replace("-- => ", "\\qecho => ");
    let printed = server.psql("postgres", &format!("{prelude}\n{script}"));
    let lines: Vec<&str> = printed.lines().collect();
    let results = lines.windows(2).filter_map(|pair| Some((pair[0], pair[1].strip_prefix("=> ")?)));
    results.map(|(got, expected)| assert_eq!(got, expected, "{page}")).count()
}

#[test]
fn readme() {
    assert!(run_page(Setup::new("").init(), "README.md", "") > 0);
}

fn manual_pages() -> impl Iterator<Item = String> {
    let entries = |folder: String| {
        let names = std::fs::read_dir(root().join(&folder)).unwrap();
        names.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    };
    entries("docs".into()).flat_map(entries).filter(|page| page.ends_with(".md"))
}

#[test]
fn manual() {
    let checked: usize = manual_pages()
        .filter(|page| !blocks(page, "sql").is_empty())
        .map(|page| run_page(Setup::new("").init(), &page, "CREATE EXTENSION snowflake_id;"))
        .sum();
    assert!(checked >= 15, "only {checked} results were checked");
}

#[test]
fn every_other_example_has_a_test_of_its_own() {
    let sources = files_under(&root().join("tests"), "rs").into_iter();
    let tests: String = sources.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let mut untested = Vec::new();
    for page in manual_pages().chain(["README.md", "CHANGELOG.md"].map(String::from)) {
        let names = fenced(&page).into_iter().map(|(name, _)| name).filter(|name| name != "sql");
        let is_run = |name: &String| tests.contains(&format!("{name:?}"));
        untested.extend(names.filter(|name| !is_run(name)).map(|name| format!("{page}: {name}")));
    }
    // TimescaleDB is in none of the archives that the tests install from.
    assert_eq!(untested, ["docs/guides/partitioning.md: sql timescaledb"]);
}

#[test]
fn a_server_set_up_for_production_has_no_finding() {
    let server = Server::new("");
    let steps = blocks("docs/start/before-production.md", "sql");
    server.psql("postgres", &steps[0]);
    wait_until("the reload", || server.connect().run("SELECT snowflake_node_id()") == "1");
    assert_eq!(server.psql("postgres", &steps[1]), "");
    server.connect().expect("SELECT node_id FROM snowflake_decode(snowflake_nextval())", "1");
}

/// Whether a page has a heading that GitHub gives this anchor.
fn has_anchor(page: &str, anchor: &str) -> bool {
    page.lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "") == anchor
    })
}

#[test]
fn every_link_leads_somewhere() {
    let (mut checked, mut dead) = (0, Vec::new());
    for page in
        manual_pages().chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(String::from))
    {
        let path = root().join(&page);
        let text = std::fs::read_to_string(&path).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_place = || has_anchor(&std::fs::read_to_string(&target).unwrap(), anchor);
            if !(target.exists() && (anchor.is_empty() || has_place())) {
                dead.push(format!("{page}: {link}"));
            }
            checked += 1;
        }
    }
    assert_eq!(dead, [""; 0]);
    assert!(checked >= 100, "only {checked} links were checked");
}

#[test]
fn every_public_name_is_in_the_reference() {
    let reference = std::fs::read_to_string(root().join("docs/reference/sql.md")).unwrap();
    let names = Server::new("").connect().run(
        "LOAD 'snowflake_id';
         SELECT proname::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace
         UNION SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace
         UNION SELECT split_part(name, '.', 2) FROM pg_settings WHERE name LIKE 'snowflake%'",
    );
    let missing: Vec<&str> = names
        .lines()
        .filter(|name| !['`', '('].iter().any(|end| reference.contains(&format!("`{name}{end}"))))
        .collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn the_key_stays_out_of_logs_and_definitions() {
    let server = Server::new("log_statement = all");
    server.psql("postgres", &example("docs/guides/formats.md", "sql key"));
    let mut admin = server.connect();
    let key = admin.run("SELECT encode(key, 'hex') FROM private.id_key");
    let mut app = server.connect_as("app");
    app.fails("SELECT public_id(1)", "42501", "");
    admin.run("GRANT EXECUTE ON FUNCTION public_id, private_id TO app");
    app.holds("public_id(42) <> 42 AND private_id(public_id(42)) = 42");
    app.fails("TABLE private.id_key", "42501", "");
    let definitions = output(server.tool("pg_dump").args(["--schema-only", "postgres"]));
    assert!(key.len() == 64 && !definitions.contains(&key) && !server.log().contains(&key));
}
