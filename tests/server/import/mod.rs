//! Imports, and rows as JSON.

mod backdate;
mod first_partition;
mod json;
mod rights;
mod transactions;
