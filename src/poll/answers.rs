//! What the catalogs said about tables, which is asked again after a change that concerns them.

use std::collections::BTreeMap;
use std::rc::Rc;

use pgrx::pg_sys::Oid;
use snowflake_id_core::error::Result;

use super::raw::snapshot;
use super::raw::watch::TableWatch;
use crate::pg::local::Local;

/// The answers, by a table's OID and a question.
pub struct Answers<Q, T> {
    /// They are shared, because a row security policy may poll while one is in use.
    known: BTreeMap<(u32, Q), Rc<Answer<T>>>,
    /// How many there may be before those that have lapsed are forgotten.
    room: usize,
}

pub struct Answer<T> {
    pub watch: TableWatch,
    pub value: T,
}

impl<Q: Ord, T> Answers<Q, T> {
    pub const fn none() -> Local<Self> {
        Local::new(Self { known: BTreeMap::new(), room: 0 })
    }

    pub fn get(
        answers: &Local<Self>,
        table: Oid,
        question: Q,
        ask: impl FnOnce(&TableWatch) -> Result<T>,
    ) -> Result<Rc<Answer<T>>> {
        let key = (table.to_u32(), question);
        if let Some(answer) = answers.borrow().known.get(&key)
            && !answer.watch.saw_change()
        {
            return Ok(Rc::clone(answer));
        }
        // The watch starts first, so that a change during the asking leads to another.
        let watch = snapshot::as_of_now(|| TableWatch::new(table));
        let answer = Rc::new(Answer { value: ask(&watch)?, watch });
        let mut answers = answers.borrow_mut();
        if answers.known.len() >= answers.room {
            answers.known.retain(|_, answer| !answer.watch.saw_change());
            answers.room = 2 * answers.known.len() + 16;
        }
        answers.known.insert(key, Rc::clone(&answer));
        Ok(answer)
    }
}
