//! State of one backend.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use once_cell::unsync::OnceCell;

/// Like `thread_local!`, without its look-up, which is a function call in a shared library.
pub struct PerBackend<C>(C);

pub type Local<T> = PerBackend<RefCell<T>>;
pub type LocalCell<T> = PerBackend<Cell<T>>;
pub type LocalOnce<T> = PerBackend<OnceCell<T>>;

// SAFETY: a backend has one thread, and this library starts none.
unsafe impl<C> Sync for PerBackend<C> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }
}

impl<T> LocalCell<T> {
    pub const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }
}

impl<T> LocalOnce<T> {
    pub const fn new() -> Self {
        Self(OnceCell::new())
    }
}

impl<C> Deref for PerBackend<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0
    }
}
