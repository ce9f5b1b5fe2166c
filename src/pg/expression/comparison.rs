//! Which comparison an operator makes.

use pgrx::pg_sys::{self, Oid};

/// The comparisons of a B-tree, with their strategy numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Less = 1,
    AtMost = 2,
    Equal = 3,
    AtLeast = 4,
    Greater = 5,
}

impl Comparison {
    /// What an operator is in the B-tree family of `timestamptz`, `timestamp` and `date`.
    pub fn of_times(operator: Oid) -> Option<Self> {
        // SAFETY: looks up the catalogs; the type's cache entry is never freed.
        let strategy = unsafe {
            let flags = pg_sys::TYPECACHE_BTREE_OPFAMILY as i32;
            let family = (*pg_sys::lookup_type_cache(pg_sys::TIMESTAMPTZOID, flags)).btree_opf;
            pg_sys::get_op_opfamily_strategy(operator, family)
        };
        let all = [Self::Less, Self::AtMost, Self::Equal, Self::AtLeast, Self::Greater];
        all.into_iter().find(|comparison| *comparison as i32 == strategy)
    }

    /// The same comparison with its sides swapped.
    pub fn commuted(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Equal => Self::Equal,
            Self::AtLeast => Self::AtMost,
            Self::Greater => Self::Less,
        }
    }
}
