//! The atomics of shared memory: the standard library's, or loom's in the model checks.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use crate::time::{Millis, Steady, UnixMillis};

#[cfg(loom)]
pub use modelled::{AtomicBool, AtomicI64, AtomicU64};

/// A value that is stored as one signed word, whose order is the value's.
pub trait Word: Copy {
    fn to_word(self) -> i64;
    fn from_word(word: i64) -> Self;
}

macro_rules! words {
    ($($type:ty: $to:expr, $from:expr;)*) => {$(
        impl Word for $type {
            #[inline]
            fn to_word(self) -> i64 {
                $to(self)
            }

            #[inline]
            fn from_word(word: i64) -> Self {
                $from(word)
            }
        }
    )*};
}

words! {
    i64: i64::from, i64::from;
    u64: u64::cast_signed, i64::cast_unsigned;
    UnixMillis: |time: Self| time.0, Self;
    Millis: |length: Self| length.0, Self;
    Steady: |time: Self| time.0, Self;
}

/// A typed word of shared memory. All sessions agree on the order of all accesses to such words.
#[derive(Default)]
#[repr(transparent)]
pub struct Atomic<T>(AtomicI64, PhantomData<T>);

impl<T: Word> Atomic<T> {
    #[inline]
    pub fn get(&self) -> T {
        T::from_word(self.0.load(SeqCst))
    }

    #[inline]
    pub fn set(&self, value: T) {
        self.0.store(value.to_word(), SeqCst);
    }

    /// A cheaper `set`, for a word that is only read under a lock which the caller holds.
    #[inline]
    pub fn set_under_lock(&self, value: T) {
        self.0.store(value.to_word(), Relaxed);
    }

    /// Stores `value` if it is greater.
    #[inline]
    pub fn raise(&self, value: T) {
        self.0.fetch_max(value.to_word(), SeqCst);
    }

    /// Stores `new` if the word still holds `old`, and tells whether it did.
    #[inline]
    pub fn replace(&self, old: T, new: T) -> bool {
        self.0.compare_exchange(old.to_word(), new.to_word(), SeqCst, SeqCst).is_ok()
    }

    #[inline]
    pub fn add(&self, amount: i64) {
        self.0.fetch_add(amount, SeqCst);
    }
}

/// loom's atomics, with every load and store made a read-modify-write.
///
/// loom compares a write only with the latest access. So where a thread loads and then exchanges,
/// its own load hides the other thread's, and loom never tries the exchange before that one.
/// A store must follow suit, or loom lets such a load write the old value back over it.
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

                pub fn store(&self, value: $value, order: Ordering) {
                    self.0.swap(value, order);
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
