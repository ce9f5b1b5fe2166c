//! Expression trees, as the planner and the catalogs hold them. Nothing here changes a node.

mod build;
mod calls;
mod comparison;
mod flow;
mod node;
mod read;

pub use self::build::Builder;
pub use self::comparison::Comparison;
pub use self::flow::{Flow, Parameter};
pub use self::node::Expression;
pub use self::read::{Column, Shape};
