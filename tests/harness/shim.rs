//! Compiles the libraries in `tests/shim`, which servers load.

use std::fs;
use std::process::Command;

use crate::manual::root;
use crate::output;

/// `variables` are for the source to read as it is compiled.
pub fn compile(name: &str, variables: &[(&str, &str)]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("shim.so");
    let mut rustc = Command::new("rustc");
    rustc.envs(variables.iter().copied());
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-O", "-Cstrip=debuginfo", "-o"]);
    output(rustc.arg(&library).arg(root().join(format!("tests/shim/{name}.rs"))));
    fs::read(library).unwrap()
}
