//! scripts/assemble-sql, and the text of what it prints.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use harness::manual::root;
use harness::*;
use tempfile::TempDir;

use super::{SMALL, WHOLE, assemble};

/// A copy of what the script reads, and a folder `bin` with busybox's tools.
fn checkout() -> TempDir {
    let dir = TempDir::new().unwrap();
    let sources = ["Cargo.toml", "scripts", "sql"].map(|name| root().join(name));
    output(Command::new("cp").arg("-R").args(sources).arg(dir.path()));
    fs::create_dir(dir.path().join("bin")).unwrap();
    output(Command::new("busybox").args(["--install", "-s"]).arg(dir.path().join("bin")));
    dir
}

fn with_busybox(dir: &Path, arguments: &str) -> Output {
    let mut shell = Command::new(dir.join("bin/sh"));
    shell.env("PATH", dir.join("bin")).arg(dir.join("scripts/assemble-sql"));
    shell.args(arguments.split(' ')).output().unwrap()
}

#[test]
fn the_committed_files_are_current() {
    assert!(
        assemble("") == WHOLE,
        "run: scripts/assemble-sql plain >sql/portable/snowflake_id.sql"
    );
    assert!(
        assemble("key") == SMALL,
        "run: scripts/assemble-sql plain key >sql/portable/snowflake_id_key.sql"
    );
}

#[test]
fn the_small_file_is_short_and_has_no_placeholder() {
    assert!(SMALL.lines().count() <= 1000, "it has {} lines", SMALL.lines().count());
    for line in SMALL.lines() {
        let without_casts = line.replace("::", "");
        let is_named = |(before, after): (&str, &str)| {
            !before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphabetic)
        };
        let mut colons = without_casts.match_indices(':');
        let named =
            colons.any(|(at, _)| is_named((&without_casts[..at], &without_casts[at + 1..])));
        assert!(!named && !line.contains(['?', '%']) && line.len() <= 120, "{line}");
    }
    // What PostgreSQL fills into an extension's script, which the file is with pg_tle.
    assert!(!WHOLE.contains("@ext") && !WHOLE.contains("MODULE_PATHNAME"));
    // Editors strip spaces from the ends of lines, and clients differ in their encodings.
    for line in WHOLE.lines() {
        assert!(line.is_ascii() && line == line.trim_end(), "{line}");
    }
}

#[test]
fn busybox_builds_the_same() {
    let dir = checkout();
    for arguments in ["install", "update 0.1.0", "plain", "releases"] {
        let script = root().join("scripts/assemble-sql");
        let usual = output(Command::new(script).args(arguments.split(' '))) + "\n";
        let built = with_busybox(dir.path(), arguments);
        assert_eq!(String::from_utf8_lossy(&built.stderr), "");
        assert!(built.status.success() && built.stdout == usual.as_bytes(), "{arguments}");
    }
}

#[test]
fn a_step_that_fails_fails_the_build_and_prints_no_script() {
    let dir = checkout();
    let fails = |arguments: &str, words: &str| {
        let built = with_busybox(dir.path(), arguments);
        let said = String::from_utf8_lossy(&built.stderr);
        assert!(!built.status.success() && built.stdout.is_empty(), "{arguments}: {said}");
        assert!(said.contains(words), "{arguments}: {said}");
    };
    fails("plain pol", "there is no feature pol");
    fails("plain all", "there is no feature all");
    fails("update 0.0.1", "name one of these releases");

    let order = dir.path().join("sql/partition/order");
    fs::write(&order, fs::read_to_string(&order).unwrap() + "extra.sql\n").unwrap();
    for (source, words) in [
        (None, "extra.sql"),
        (Some("CREATE FUNCTION f() RETURNS int RETURN 1;\n"), "f needs a comment"),
        (Some("-- One.\nCREATE FUNCTION f() RETURNS int AS $$\nSELECT 1;\n"), "the end of f"),
    ] {
        if let Some(source) = source {
            fs::write(order.with_file_name("extra.sql"), source).unwrap();
        }
        for arguments in ["install", "update 0.3.0", "plain"] {
            fails(arguments, words);
        }
    }
}

#[test]
fn a_function_is_described_by_the_first_paragraph_above_it() {
    let dir = checkout();
    let source = "-- A table's\n-- width.\n--\n-- A detail.\n\
        CREATE FUNCTION snowflake_width(\n    tbl regclass, step interval DEFAULT f('(', 1),\n\
        \x20   OUT width numeric(4, 1))\nAS $$\nSELECT 1;\n$$;\n\nSELECT @public_functions@;\n";
    fs::write(dir.path().join("sql/order"), "width.sql\n").unwrap();
    fs::write(dir.path().join("sql/width.sql"), source).unwrap();
    let built = String::from_utf8(with_busybox(dir.path(), "install").stdout).unwrap();
    assert_eq!(
        built.split_once("$$;\n").unwrap().1,
        "COMMENT ON FUNCTION snowflake_width(regclass, interval) IS 'A table''s width.';\n\n\
         SELECT ('snowflake_width', '{regclass}');\n"
    );
}
