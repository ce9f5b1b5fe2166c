//! The scripts never change an installed server's packages. apt is a mock here.

use std::fs;
use std::process::Command;

use harness::manual::root;

/// Records its arguments. A simulation prints `$PLAN`. A download makes a package, but only of the
/// newest version, as when the archive has dropped the server's own.
const APT_GET: &str = r#"
echo "apt-get $*" >>"$SNOWFLAKE_WORK/calls"
case $* in
    *--simulate*) echo "$PLAN" ;;
    download*=*) exit 100 ;;
    download*) touch headers.deb ;;
esac"#;

/// Runs shell code after scripts/env.sh. Returns what it printed, and the calls that it made.
fn with_mock_apt(plan: &str, code: &str) -> (String, String) {
    let work = tempfile::tempdir().unwrap();
    for (name, body) in [
        ("apt-get", APT_GET),
        ("dpkg-query", "echo 15.18-1"),
        ("dpkg-deb", r#"echo "dpkg-deb $1" >>"$SNOWFLAKE_WORK/calls""#),
        ("pg_config", "echo /usr/include/postgresql/15/server"),
        ("sudo", r#"exec "$@""#),
    ] {
        // A program that this process wrote could still be open in another thread's child.
        let source = work.path().join("source");
        fs::write(&source, format!("#!/bin/sh\n{body}\n")).unwrap();
        harness::output(Command::new("install").arg(source).arg(work.path().join(name)));
    }
    let mut bash = Command::new("bash");
    bash.arg("-c").arg(format!("source scripts/env.sh; exec 2>&1; {code}")).current_dir(root());
    bash.env("PATH", format!("{}:/usr/bin:/bin", work.path().display()));
    let printed =
        bash.env("SNOWFLAKE_WORK", work.path()).env("PLAN", plan).output().unwrap().stdout;
    (String::from_utf8(printed).unwrap(), fs::read_to_string(work.path().join("calls")).unwrap())
}

#[test]
fn apt_is_stopped_before_it_changes_a_server() {
    for (plan, changed) in [
        ("Inst postgresql-15 [15.18-1] (15.20-1 Debian:12 [amd64])", Some("postgresql-15")),
        ("Inst libpq5 [15.18-1] (15.20-1 Debian:12 [amd64])", Some("libpq5")),
        ("Remv postgresql-common [248]", Some("postgresql-common")),
        ("Inst postgresql-16 (16.4-1 Debian:12 [amd64])\nInst perl [5.36] (5.37 [amd64])", None),
    ] {
        let (printed, calls) = with_mock_apt(plan, "apt_install tool");
        assert_eq!(calls.contains("install -qq -y"), changed.is_none(), "{calls}");
        if let Some(package) = changed {
            assert!(printed.contains(&format!("would change {package}")), "{printed}");
        }
    }
}

#[test]
fn missing_headers_are_unpacked_and_not_installed() {
    let (printed, calls) = with_mock_apt(
        "",
        "MAJOR=15 PG_CONFIG=pg_config; unpack_headers; unpack_headers; echo $HEADERS",
    );
    assert!(
        calls.starts_with("apt-get download -qq postgresql-server-dev-15=15.18-1\n"),
        "{calls}"
    );
    assert!(calls.ends_with("postgresql-server-dev-15\ndpkg-deb --extract\n"), "{calls}");
    assert!(
        !calls.contains("apt-get install") && calls.matches("dpkg-deb").count() == 1,
        "{calls}"
    );
    let include = printed.lines().last().unwrap();
    assert!(include.contains("/headers-pg15-") && include.ends_with("/15/server"), "{printed}");
}
