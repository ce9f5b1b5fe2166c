//! The generator. Each module imports only from those that are listed before it.
//!
//! | Module | Job |
//! |---|---|
//! | [`counter`] | positions, and the lock-free counter |
//! | [`shared`] | the state in shared memory, and what may be read without the lock |
//! | [`locked`] | the guard, which owns every change that needs the lock |
//! | [`horizon`] | keeping both horizons beyond every ID |
//! | [`keeper`] | moving the file's horizon ahead of need |
//! | [`operate`], [`status`] | what an operator does and sees |
//! | [`slot`] | what each backend has drawn |
//! | [`reservation`], [`layout_cache`], [`session`] | one connection's way to its next ID |
//! | [`read_ahead`] | the IDs that a series draws ahead of its rows |

pub mod counter;
pub mod horizon;
pub mod keeper;
pub mod layout_cache;
pub mod locked;
pub mod operate;
pub mod read_ahead;
pub mod reservation;
pub mod session;
pub mod shared;
pub mod slot;
pub mod status;
