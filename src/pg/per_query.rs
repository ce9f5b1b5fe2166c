//! State that lasts while one level of a query is planned.

use pgrx::{PgMemoryContexts, pg_sys};

use super::local::Local;
use super::query::Query;

/// Each value has the address of its query's tree.
pub struct PerQuery<T>(Local<Vec<(usize, T)>>);

/// Forgets a query's value when it is dropped.
struct Forget<T: 'static>(&'static PerQuery<T>, usize);

impl<T> PerQuery<T> {
    pub const fn new() -> Self {
        Self(Local::new(Vec::new()))
    }

    /// Lends the query's value to `work`, which must not plan. The first call makes it with `start`.
    pub fn with<R>(
        &'static self,
        query: Query,
        start: impl FnOnce() -> T,
        work: impl FnOnce(&mut T) -> R,
    ) -> R {
        let tree = query.tree().as_expression();
        let place = || self.0.borrow().iter().rposition(|(query, _)| *query == tree.address());
        let place = place().unwrap_or_else(|| {
            let value = start();
            // SAFETY: a query is allocated in a memory context, and freed only with it. So its value
            // is forgotten before another query can get the address.
            unsafe {
                PgMemoryContexts::For(pg_sys::GetMemoryChunkContext(tree.node().cast()))
                    .leak_and_drop_on_delete(Forget(self, tree.address()));
            }
            self.0.borrow_mut().push((tree.address(), value));
            self.0.borrow().len() - 1
        });
        work(&mut self.0.borrow_mut()[place].1)
    }
}

impl<T> Drop for Forget<T> {
    fn drop(&mut self) {
        self.0.0.borrow_mut().retain(|(query, _)| *query != self.1);
    }
}
