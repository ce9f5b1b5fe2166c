//! The manual's examples.

use std::fs;
use std::path::PathBuf;

pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The fenced blocks of a page whose opening fence says `info`, such as `sql` or `python django`.
pub fn blocks(page: &str, info: &str) -> Vec<String> {
    let text = fs::read_to_string(root().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(|(opening, _)| *opening == info).map(|(_, code)| code.into()).collect()
}

/// The first such block.
pub fn example(page: &str, info: &str) -> String {
    blocks(page, info).into_iter().next().unwrap_or_else(|| panic!("{page} has no {info} block"))
}
