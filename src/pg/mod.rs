//! Thin SQL functions by topic. Their SQL declarations are in the file of the same name in `sql/`.

mod errors;
mod files;
mod formats;
mod generate;
mod host;
mod layout;
mod node;
mod operate;
mod read;
mod registry;
mod settings;
#[allow(unsafe_code)]
mod sys;
#[cfg(any(test, feature = "pg_test"))]
mod tests;
mod time;
