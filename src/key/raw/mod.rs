//! The unsafe code that only generating needs.

pub mod clock;
pub mod layout;
pub mod lock;
pub mod shmem;
pub mod wait;
