//! Runs the manual's SQL.
//!
//! A page's `sql` blocks run in order on a new server. A line `-- => text` gives what the statement
//! before it prints. A block with a name after `sql` needs more set-up, and has a test of its own.

use std::fs;
use std::path::PathBuf;

use harness::*;

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The page's blocks that have this name.
fn blocks(page: &str, name: &str) -> Vec<String> {
    let opening = format!("sql {name}");
    let fenced = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(|(info, _)| *info == opening.trim()).map(|(_, sql)| sql.into()).collect()
}

pub fn example(page: &str, name: &str) -> String {
    blocks(&fs::read_to_string(root().join("docs").join(page)).unwrap(), name).remove(0)
}

#[test]
fn the_examples_run_and_print_what_they_say() {
    let pages = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut checked = 0;
    for path in pages
        .chain([root().join("README.md")])
        .filter(|path| path.extension() == Some("md".as_ref()))
    {
        let script = blocks(&fs::read_to_string(&path).unwrap(), "").concat();
        if script.is_empty() {
            continue;
        }
        let server = Server::new("");
        if script.starts_with("CREATE EXTENSION") {
            server.connect().run("DROP EXTENSION snowflake_id");
        }
        let printed = server.psql("postgres", &script.replace("-- => ", "\\qecho => "));
        let lines: Vec<&str> = printed.lines().collect();
        for pair in lines.windows(2) {
            if let Some(expected) = pair[1].strip_prefix("=> ") {
                assert_eq!(pair[0], expected, "{}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked >= 10, "only {checked} results were checked");
}
