//! Questions about a user's tables that the planner and `snowflake_poll` ask often.
//!
//! The answers come from index look-ups in the catalogs. They lock no table of the user's, need no
//! right to one, and run none of its owner's functions.

pub mod defaults;
mod functions;
mod inheritance;
mod layouts;

pub use self::inheritance::{descendants, is_subscribed};
pub use self::layouts::{column_layout, column_layouts};
