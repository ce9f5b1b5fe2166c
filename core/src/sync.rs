//! The atomics of shared memory: the standard library's, or loom's in the model checks.

#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

#[cfg(loom)]
pub use modelled::{AtomicBool, AtomicI64, AtomicU64};

/// loom's atomics, with every load made a read-modify-write.
///
/// loom compares a write only with the latest access. So where a thread loads and then exchanges,
/// its own load hides the other thread's, and loom never tries the exchange before that one.
/// The generator's accesses are `SeqCst` or under a lock, so this leaves out no behaviour.
#[cfg(loom)]
mod modelled {
    use std::ops::Deref;
    use std::sync::atomic::Ordering;

    macro_rules! atomic {
        ($name:ident, $value:ty) => {
            #[derive(Default)]
            pub struct $name(loom::sync::atomic::$name);

            impl $name {
                pub fn load(&self, order: Ordering) -> $value {
                    self.0.fetch_or(Default::default(), order)
                }
            }

            impl Deref for $name {
                type Target = loom::sync::atomic::$name;

                fn deref(&self) -> &Self::Target {
                    &self.0
                }
            }
        };
    }

    atomic!(AtomicBool, bool);
    atomic!(AtomicI64, i64);
    atomic!(AtomicU64, u64);
}
