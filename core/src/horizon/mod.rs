//! What is stored so that no ID repeats.
//!
//! A horizon is a time that no ID is beyond. The server has one in a [`file`], and each database
//! has one that travels with its data. The generator obeys a database's horizon by rising above it,
//! unless this run has [`written`] it or a [`rewind`] gave it up.

pub mod file;
pub mod rewind;
pub mod written;

use crate::time::Millis;

/// How far beyond the clock a database's horizon is believed without an operator's word.
pub const TRUST: Millis = Millis::seconds(30 * 86_400);
