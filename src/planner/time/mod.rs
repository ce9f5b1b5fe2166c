//! Plans a condition on the time of an ID as a range of IDs.

mod bounds;
mod call;
mod conditions;
mod keys;

pub use self::conditions::rewrite;
