//! Compiles the libraries in `tests/shim`, which servers preload.

use std::fs;
use std::process::Command;

use crate::manual::root;
use crate::output;

pub(crate) fn compile(name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("shim.so");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-O", "-Cstrip=debuginfo", "-o"]);
    output(rustc.arg(&library).arg(root().join(format!("tests/shim/{name}.rs"))));
    fs::read(library).unwrap()
}
