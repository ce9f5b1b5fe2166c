//! State of one backend.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use once_cell::unsync::OnceCell;

/// A static that only the backend's own thread can reach. Unlike a `thread_local!`, it lends its value
/// for good, and drops nothing while the process exits, when the server's state is gone.
pub struct PerBackend<C>(C);

pub type Local<T> = PerBackend<RefCell<T>>;
pub type LocalCell<T> = PerBackend<Cell<T>>;
pub type LocalOnce<T> = PerBackend<OnceCell<T>>;

thread_local! {
    static IS_BACKEND: Cell<bool> = const { Cell::new(false) };
}

// SAFETY: the only way to the value is `deref`, which lets one thread through.
unsafe impl<C> Sync for PerBackend<C> {}

/// Makes this the thread that may use these statics. A forked process inherits that.
///
/// # Safety
/// No other thread calls this.
pub unsafe fn claim_for_this_thread() {
    IS_BACKEND.set(true);
}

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

    #[inline(always)]
    fn deref(&self) -> &C {
        assert!(IS_BACKEND.get(), "a backend's state belongs to its own thread");
        &self.0
    }
}
