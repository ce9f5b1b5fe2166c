//! Has scripts/assemble-sql write the install script, and a script that updates each earlier release.

use std::fs::{self, File};
use std::io::{Result, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::SystemTime;

fn assemble(arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("sh");
    let output =
        command.arg("scripts/assemble-sql").args(arguments).stderr(Stdio::inherit()).output()?;
    assert!(output.status.success(), "scripts/assemble-sql {arguments:?} failed");
    Ok(String::from_utf8(output.stdout).expect("the sources are UTF-8"))
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=scripts/assemble-sql");
    for source in
        fs::read_to_string("sql/order")?.lines().chain(["updates", "order", "assemble.awk"])
    {
        println!("cargo::rerun-if-changed=sql/{source}");
    }

    let install =
        format!("pgrx::extension_sql!({:?}, name = \"install\");", assemble(&["install"])?);
    let out = std::env::var_os("OUT_DIR").expect("cargo names the folder");
    fs::write(Path::new(&out).join("install.rs"), install)?;

    // cargo-pgrx looks for update scripts in sql/, and nowhere else.
    for release in assemble(&["releases"])?.lines() {
        let path = format!("sql/snowflake_id--{release}--{}.sql", env!("CARGO_PKG_VERSION"));
        let mut script = File::create(&path)?;
        script.write_all(assemble(&["update", release])?.as_bytes())?;
        // Cargo is to run this again if the script goes missing, but not because it is new.
        script.set_modified(SystemTime::UNIX_EPOCH)?;
        println!("cargo::rerun-if-changed={path}");
    }
    Ok(())
}
