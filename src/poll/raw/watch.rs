//! Tells whether what the catalogs say about a table may have changed. It uses none of the server's
//! few slots for callbacks.

use std::cell::Cell;
use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, Datum, Oid};

use super::statement::SavedQuery;
use crate::pg::{catalog, live_catalog};

pub struct TableWatch {
    /// The table, and then its partitions and children at every level.
    pub tree: Vec<Oid>,
    /// The table, and then its parents at every level.
    pub lineage: Vec<Oid>,
    /// It names all of those, so the server invalidates it when one is altered. It is never run.
    query: SavedQuery,
    unannounced: Unannounced,
    /// The version of the catalogs in which that was last found unchanged.
    checked_at: Cell<u64>,
}

/// What can change with no invalidation of a table.
#[derive(PartialEq)]
struct Unannounced {
    subscriptions: i32,
    domain_defaults: Vec<CString>,
}

fn lineage_of(table: Oid) -> Vec<Oid> {
    let parents = catalog::PARENTS.rows(table, |row| row.oid(c"inhparent"));
    [table].into_iter().chain(parents.into_iter().flat_map(lineage_of)).collect()
}

impl TableWatch {
    pub fn new(table: Oid) -> Self {
        loop {
            let family =
                || ([vec![table], catalog::descendants(table)].concat(), lineage_of(table));
            let (checked_at, (tree, lineage)) = (live_catalog::version(), family());
            let named = lineage[1..].iter().chain(&tree);
            let names: Vec<_> =
                named.map(|oid| format!("'{}'::pg_catalog.regclass", oid.to_u32())).collect();
            let query = SavedQuery::from_text(&format!("SELECT ARRAY[{}]", names.join(", ")));
            // The query hears only of changes from now on.
            if family() == (tree.clone(), lineage.clone()) {
                let unannounced = Unannounced::read(&tree, &lineage);
                return Self { tree, lineage, query, unannounced, checked_at: checked_at.into() };
            }
        }
    }

    /// It reads only this backend's caches, unless they have been invalidated.
    pub fn saw_change(&self) -> bool {
        live_catalog::catch_up();
        let version = live_catalog::version();
        if version != self.checked_at.get() && self.query.is_valid() {
            if Unannounced::read(&self.tree, &self.lineage) != self.unannounced {
                return true;
            }
            self.checked_at.set(version);
        }
        !self.query.is_valid()
    }
}

impl Unannounced {
    fn read(tree: &[Oid], lineage: &[Oid]) -> Self {
        let (cache, unused) = (pg_sys::SysCacheIdentifier::SUBSCRIPTIONRELMAP, Datum::from(0));
        // SAFETY: the cache's first key is a table, and the list is read before it is released.
        let subscriptions_of = |table: &Oid| unsafe {
            let list = pg_sys::SearchSysCacheList(cache as _, 1, (*table).into(), unused, unused);
            let count = (*list).n_members;
            pg_sys::ReleaseCatCacheList(list);
            count
        };
        // SAFETY: the type is invalid for a column that does not exist, and a default is null or a node.
        let default_of = |column_type: Oid| unsafe {
            let default = pg_sys::get_typdefault(column_type);
            (!default.is_null())
                .then(|| CStr::from_ptr(pg_sys::nodeToString(default.cast())).into())
        };
        // SAFETY: looks up the catalogs. A dropped column has a name but no type.
        let types = (1..).map_while(|number| unsafe {
            let exists = !pg_sys::get_attname(tree[0], number, true).is_null();
            exists.then(|| pg_sys::get_atttype(tree[0], number))
        });
        Self {
            subscriptions: lineage.iter().chain(tree).map(subscriptions_of).sum(),
            domain_defaults: types
                .filter(|oid| *oid != Oid::INVALID)
                .filter_map(default_of)
                .collect(),
        }
    }
}
