//! State of one backend.

use std::cell::RefCell;
use std::ops::Deref;

/// Like `thread_local!`, without its look-up, which is a function call in a shared library.
pub struct Local<T>(RefCell<T>);

// SAFETY: a backend has one thread, and this library starts none.
unsafe impl<T> Sync for Local<T> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }
}

impl<T> Deref for Local<T> {
    type Target = RefCell<T>;

    fn deref(&self) -> &RefCell<T> {
        &self.0
    }
}
