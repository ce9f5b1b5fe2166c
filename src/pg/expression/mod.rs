//! Expression trees, as the planner and the catalogs hold them. Nothing here changes a node.

mod build;
mod comparison;
mod flow;
mod node;
mod read;

pub use self::build::Builder;
pub(super) use self::build::copy;
pub use self::comparison::Comparison;
pub use self::flow::{Flow, Parameter};
pub use self::node::Expression;
pub use self::read::{Column, Shape};
