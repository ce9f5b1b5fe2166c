//! Instants and lengths of time, each with a type, so that two kinds can't be mixed by accident.
//!
//! The wall clock tells the date, and may be set to anything. The steady clock has no date and
//! never steps. [`UnixMillis`] and [`Millis`] belong to the first, and [`Steady`] and [`Micros`] to
//! the second.

use std::fmt;
use std::ops::{Add, Sub};

/// A time on the wall clock, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixMillis(pub i64);

/// A length of time on the wall clock, in milliseconds. It may be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub i64);

/// A reading of the steady clock, in microseconds. It means nothing after a reboot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Steady(pub i64);

/// A length of time on the steady clock, in microseconds. It may be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Micros(pub i64);

/// Defines `left + right` or `left - right`. Stored times can be anything, so it saturates.
macro_rules! operators {
    ($($trait:ident $method:ident $saturating:ident: $left:ident, $right:ident => $result:ident;)*) => {$(
        impl $trait<$right> for $left {
            type Output = $result;

            #[inline]
            fn $method(self, other: $right) -> $result {
                $result(self.0.$saturating(other.0))
            }
        }
    )*};
}

operators! {
    Add add saturating_add: UnixMillis, Millis => UnixMillis;
    Sub sub saturating_sub: UnixMillis, Millis => UnixMillis;
    Sub sub saturating_sub: UnixMillis, UnixMillis => Millis;
    Add add saturating_add: Millis, Millis => Millis;
    Sub sub saturating_sub: Millis, Millis => Millis;
    Add add saturating_add: Steady, Micros => Steady;
    Sub sub saturating_sub: Steady, Micros => Steady;
    Sub sub saturating_sub: Steady, Steady => Micros;
    Add add saturating_add: Micros, Micros => Micros;
    Sub sub saturating_sub: Micros, Micros => Micros;
}

impl UnixMillis {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    /// Microseconds since 1970, as layouts take the times that come from SQL.
    pub fn micros(self) -> i128 {
        i128::from(self.0) * 1000
    }
}

impl Millis {
    pub const ZERO: Self = Self(0);

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds * 1000)
    }

    pub const fn micros(self) -> Micros {
        Micros(self.0.saturating_mul(1000))
    }
}

impl Micros {
    pub const ZERO: Self = Self(0);

    /// Rounded up, so that a sleep of this length is long enough.
    pub const fn millis(self) -> Millis {
        Millis(self.0.saturating_add(999).div_euclid(1000))
    }
}

/// ISO 8601.
impl fmt::Display for UnixMillis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) => time.fmt(f),
            Err(_) => write!(f, "Unix time {} ms", self.0),
        }
    }
}
