//! The unsafe code that only generating needs.

pub mod clock;
pub mod horizon;
pub mod lock;
pub mod shmem;
pub mod wait;
