//! The generator. Each module imports only from those that are listed before it.
//!
//! | Module | Job |
//! |---|---|
//! | [`host`] | what the generator needs from the server |
//! | [`counter`] | positions, and the lock-free counter |
//! | [`clock`], [`jump`] | noticing that the clock stepped back, or jumped ahead |
//! | [`clock_cache`] | reading the clock less often |
//! | [`rewinds`], [`file`] | what the horizon file holds |
//! | [`written`] | which database horizons this run wrote |
//! | [`shared`] | all of the above in shared memory, and what may be read without the lock |
//! | [`locked`] | the guard, which owns every change that needs the lock |
//! | [`horizon`] | keeping both horizons beyond every ID |
//! | [`keeper`] | moving the file's horizon ahead of need |
//! | [`operate`], [`status`] | what an operator does and sees |
//! | [`slot`] | what each backend has drawn |
//! | [`reservation`], [`layout_cache`], [`session`] | one connection's way to its next ID |

pub mod clock;
pub mod clock_cache;
pub mod counter;
pub mod file;
pub mod horizon;
pub mod host;
pub mod jump;
pub mod keeper;
pub mod layout_cache;
pub mod locked;
pub mod operate;
pub mod reservation;
pub mod rewinds;
pub mod session;
pub mod shared;
pub mod slot;
pub mod status;
pub mod written;
