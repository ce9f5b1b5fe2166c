//! The generator of snowflake_id and everything that reads its IDs, in plain Rust.
//!
//! An ID is a time, a node number and a sequence number, packed into 64 bits. A [`layout`] says
//! which bits hold which, and a [`codec`] converts an ID to another form. Servers with different
//! [`node`] numbers can't collide, so the [`generator`] only has to keep one server from repeating
//! itself. It does that in three steps.
//!
//! 1. **One counter.** All sessions take positions from a counter in shared memory, by
//!    compare-and-swap. A position is a tick and a sequence number. The counter jumps up to the
//!    [`clock`] when it is behind it, and never falls, whatever the clock does.
//! 2. **A horizon on disk.** Shared memory is lost in a crash. So no ID is returned until a time
//!    at or beyond its own, the [`horizon`], is in a file. The next run starts above that.
//! 3. **A horizon in each database.** The file stays behind when data moves to another server.
//!    So each database has a horizon too, and the counter rises to any that it did not write.
//!
//! The [`watermark`] builds on this: it is an ID below which no row can still appear.
//!
//! Nothing here knows PostgreSQL. Clocks, locks and storage come in through
//! [`host::Host`], so the same code runs in a server, in simulations and under loom.
//! Comments cite the numbered invariants (I1, I2, ...) of `docs/internals/architecture.md`.
#![forbid(unsafe_code)]

pub mod clock;
pub mod codec;
pub mod error;
pub mod generator;
pub mod horizon;
pub mod host;
pub mod layout;
pub mod node;
pub mod record;
pub mod sync;
pub mod time;
pub mod watermark;
