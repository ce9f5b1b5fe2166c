//! Thin SQL functions by topic. Their SQL declarations are in the file of the same name in `sql/`.

mod columns;
mod formats;
pub mod generate;
mod health;
mod layout;
mod node;
mod operate;
mod poll;
mod probes;
mod read;
#[cfg(any(test, feature = "pg_test"))]
mod tests;
pub mod watermark;
