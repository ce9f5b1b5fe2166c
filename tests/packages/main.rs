//! The README's first example works from the unpacked files of the RPM and of the extension image.
//!
//! `SNOWFLAKE_STOCK_BINDIR` names a PostgreSQL 18 without the extension, and `SNOWFLAKE_PACKAGES` a
//! folder with the packages for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::manual::{example, root};
use harness::*;

fn package(suffix: &str) -> PathBuf {
    let files = fs::read_dir(bindir("SNOWFLAKE_PACKAGES")).unwrap().map(|it| it.unwrap().path());
    let ours = |name: &str| {
        name.ends_with(suffix) && ["_18-", "-pg18-"].iter().any(|it| name.contains(it))
    };
    files.filter(|path| ours(&path.to_string_lossy())).max().expect(suffix)
}

fn stock_server() -> Server {
    let mut server =
        Setup { bindir: Some(bindir("SNOWFLAKE_STOCK_BINDIR")), ..Setup::default() }.init();
    server.start();
    server.connect().fails("CREATE EXTENSION snowflake_id", "0A000", "not available");
    server
}

/// Runs shell code in the server's folder, with a package as `$0`.
fn shell(server: &Server, code: &str, package: &Path) -> String {
    output(Command::new("bash").args(["-ec", code]).arg(package).current_dir(server.dir()))
}

/// Runs the release workflow's check of a package for a tag, and returns what it printed.
fn release_check(server: &Server, options: &str, tag: &str) -> Result<String, String> {
    let script = server.write("load", fs::read(root().join(".github/load-extension")).unwrap());
    let mut bash = program("bash");
    let done =
        bash.arg(script).arg(server.bindir()).arg(tag).env("PGOPTIONS", options).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if done.status.success() { Ok(text(done.stdout)) } else { Err(text(done.stderr)) }
}

/// Points the server at the folders `share` and `lib` of `root`, as CloudNativePG does.
fn run_the_first_example(mut server: Server, root: &str) {
    let root = server.dir().join(root).display().to_string();
    server.configure(&format!(
        "extension_control_path = '$system:{root}/share'\ndynamic_library_path = '$libdir:{root}/lib'"
    ));
    let printed = server.psql("postgres", &example("README.md", "sql"));
    assert!(printed.ends_with("2022-06-28 16:07:40.105+00|11|26|0"), "{printed}");
    server.connect().holds("snowflake_timestamp(id) > now() - interval '1 minute' FROM orders");
}

#[test]
fn the_rpm() {
    let (server, rpm) = (stock_server(), package(".rpm"));
    let rpm_says =
        |options: &str| shell(&server, &format!("rpm --dbpath $PWD/rpmdb {options} \"$0\""), &rpm);
    assert!(rpm_says("--checksig").ends_with("digests OK"));
    assert_eq!(rpm_says("-q --queryformat '%{NAME} %{LICENSE}' -p"), "snowflake_id_18 MIT");
    let requirements = rpm_says("-q --requires -p");
    assert!(
        requirements.contains("postgresql18-server") && requirements.contains("libc.so.6"),
        "{requirements}"
    );

    shell(&server, "rpm2archive - <\"$0\" | tar -xz", &rpm);
    let files = server.dir().join("usr/pgsql-18").display().to_string();
    let installed = format!(
        "-c extension_control_path={files}/share -c dynamic_library_path=$libdir:{files}/lib"
    );
    let tag = format!("v{}", rpm_says("-q --queryformat '%{VERSION}' -p"));
    assert!(release_check(&server, &installed, &tag).unwrap().starts_with("Loaded"));
    assert!(
        release_check(&server, &installed, "v0.0.1").unwrap_err().contains("the tag is v0.0.1")
    );
    assert!(release_check(&server, "", &tag).unwrap_err().contains("not available"));
    run_the_first_example(server, "usr/pgsql-18");
}

#[test]
fn the_extension_image() {
    let server = stock_server();
    let unpack = "mkdir image; tar -xf \"$0\" -C image
                  umoci raw unpack --rootless --image \"image:$(umoci ls --layout image)\" mounted";
    shell(&server, unpack, &package(".oci.tar"));
    run_the_first_example(server, "mounted");
}
