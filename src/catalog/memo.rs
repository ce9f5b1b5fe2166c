//! Answers that are remembered until this database's tables, columns, domains or constraints change.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher, Hash};

use pgrx::pg_sys::SysCacheIdentifier::{ATTNUM, CONSTROID, TYPEOID};

use crate::pg::local::{Local, LocalCell};
use crate::pg::watch::Watch;

/// A change to a default, an index or a table's parent always changes a row of `pg_attribute` too.
static WATCH: Watch = Watch::new(&[ATTNUM, TYPEOID, CONSTROID]);
static CHANGES: LocalCell<u64> = LocalCell::new(0);

fn changes() -> u64 {
    if !WATCH.is_unchanged() {
        WATCH.reset();
        CHANGES.set(CHANGES.get() + 1);
    }
    CHANGES.get()
}

type Answers<K, V> = HashMap<K, V, BuildHasherDefault<DefaultHasher>>;

/// The count of changes at which its answers held, and those answers.
pub struct Memo<K, V>(Local<(u64, Answers<K, V>)>);

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub const fn new() -> Self {
        Self(Local::new((0, HashMap::with_hasher(BuildHasherDefault::new()))))
    }

    pub fn get(&self, question: K, find_out: impl FnOnce() -> V) -> V {
        let before = changes();
        if self.0.borrow().0 != before {
            self.0.replace((before, HashMap::default()));
        }
        if let Some(answer) = self.0.borrow().1.get(&question) {
            return answer.clone();
        }
        let answer = find_out();
        if changes() == before {
            self.0.borrow_mut().1.insert(question, answer.clone());
        }
        answer
    }
}
