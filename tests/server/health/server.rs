//! Findings that concern no table.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use harness::*;

use super::{HEALTH, NUMBERED};

#[test]
fn an_unwritable_file_is_an_error_before_any_call_fails_and_until_it_is_mended() {
    let mut server = Server::with_clock(&format!("{NUMBERED}\nfsync = on"));
    server.shim_disk();
    let (mut db, file) = (server.connect(), server.data().join("snowflake_id.horizon"));
    db.nextval();
    fs::set_permissions(&file, Permissions::from_mode(0o400)).unwrap();
    db.expect(HEALTH, "error|file_unusable|");
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    db.expect(HEALTH, "");

    server.disk().fail(true);
    server.set_clock(60.0);
    db.fails("SELECT snowflake_nextval()", "58030", "Input/output error");
    server.connect().expect(HEALTH, "error|file_unusable|");
    server.disk().fail(false);
    db.expect(HEALTH, "");
}

#[test]
fn a_clock_that_is_behind_is_an_error_where_it_stops_calls() {
    let mut server = Server::with_clock(NUMBERED);
    server.connect().nextval();
    server.set_clock(-HOUR);
    let errors = "SELECT code FROM snowflake_health() WHERE severity = 'error'";
    for (rule, found) in [("continue", ""), ("wait", "clock_behind"), ("error", "clock_behind")] {
        server.configure(&format!("{NUMBERED}\nsnowflake_id.on_clock_rollback = {rule}"));
        server.connect().expect(errors, found);
    }
    server.set_clock(0.0);
    server.connect().expect(errors, "");
}

#[test]
fn it_compares_the_library_with_the_installed_version() {
    let server = Server::new(NUMBERED);
    for (version, code) in [("0.1.10", "library_newer"), ("0.10.0", "library_older")] {
        server.connect().expect(
            &format!("UPDATE pg_extension SET extversion = '{version}'; {HEALTH}"),
            &format!("warning|{code}|"),
        );
    }
}

#[test]
fn the_runbook_lists_each_code_that_the_source_has_and_no_other() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let runbook = fs::read_to_string(format!("{root}/docs/operate/runbook.md")).unwrap();
    let severities = ["error", "warning", "notice"];
    let listed: Vec<&str> = (runbook.lines())
        .filter_map(|row| row.strip_prefix("| `")?.split_once("` | "))
        .filter(|(_, rest)| severities.iter().any(|severity| rest.starts_with(severity)))
        .map(|(code, _)| code)
        .collect();
    let search = |pattern: &str| {
        let mut grep = Command::new("grep");
        output(grep.current_dir(root).args(["-rhoPz", pattern, "src", "sql"])).replace('\0', " ")
    };

    let quoted = search(r#"['"]\K[a-z_]+(?=['"])"#);
    for code in &listed {
        assert!(quoted.split(' ').any(|word| word == *code), "nothing reports {code}");
    }
    // A code comes first in a Rust finding, and before the severity in an SQL one.
    let in_rust = r#"Finding::\w+\(\s*"\K[a-z_]+(?=")"#;
    let in_sql =
        r"'\K[a-z]+_[a-z_]+(?='(,|;\s*severity :=|, 'severity',)\s*'(error|warning|notice)')";
    for code in search(&format!("{in_rust}|{in_sql}")).split_whitespace() {
        assert!(listed.contains(&code), "the runbook lacks {code}");
    }
}
