//! The manual's examples.

use std::fs;
use std::path::{Path, PathBuf};

pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The files with this extension in a folder and those below it.
pub fn files_under(path: &Path, extension: &str) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => {
            entries.flat_map(|entry| files_under(&entry.unwrap().path(), extension)).collect()
        }
        Err(_) if path.extension().is_some_and(|it| it == extension) => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

/// A page's fenced blocks, each after what its opening fence says.
pub fn fenced(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(root().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.map(|(opening, code)| (opening.into(), code.into())).collect()
}

/// The blocks whose opening fence says `info`, such as `sql` or `python django`.
pub fn blocks(page: &str, info: &str) -> Vec<String> {
    fenced(page).into_iter().filter(|(opening, _)| opening == info).map(|(_, code)| code).collect()
}

/// The first such block.
pub fn example(page: &str, info: &str) -> String {
    blocks(page, info).into_iter().next().unwrap_or_else(|| panic!("{page} has no {info} block"))
}
