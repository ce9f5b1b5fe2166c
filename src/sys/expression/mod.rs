//! Expression trees, as the planner and the catalogs hold them. Nothing here changes a node.

mod build;
mod comparison;
mod node;
mod read;

pub use self::comparison::Comparison;
pub use self::node::Expression;
pub use self::read::{Column, Shape};
