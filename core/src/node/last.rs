//! How the sequence `snowflake_id.last_node` holds a node number.

/// The number that a database last generated under, or `None` if nobody had set one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastNode(pub Option<i64>);

/// The values lie a large prime apart, so that no sum that a script adds turns one into another.
const FIRST: i64 = 2_000_000_000_000_000_000;
const STEP: i64 = 1_000_000_007;
/// Version 0.3.0 stored the number plus this.
const OLD_OFFSET: i64 = 1_000_000_000_000_000_000;

impl LastNode {
    pub fn to_value(self) -> i64 {
        FIRST + STEP * self.0.map_or(0, |node| node + 1)
    }

    /// `None` for a value that somebody else has set.
    pub fn from_value(value: i64) -> Option<Self> {
        let is_number = |node: &i64| (0..=i32::MAX.into()).contains(node);
        if value == FIRST {
            return Some(Self(None));
        }
        let node = match value.checked_sub(FIRST)? {
            above if above > 0 && above % STEP == 0 => above / STEP - 1,
            _ => value - OLD_OFFSET,
        };
        Some(node).filter(is_number).map(|node| Self(Some(node)))
    }
}
