//! The IDs that have a given span of times, exactly and over all of `i64`.
//!
//! Time ascends with the ID read as unsigned. So the negative IDs of a 64-bit layout come after all
//! the others, and a span of times is one range of IDs for each sign. [`Layout::min_id`] and
//! [`Layout::max_id`] are the simpler bounds, which know only the IDs that are not negative, and
//! count those of the first hour as well.

use std::ops::RangeInclusive;

use super::{END_OF_TIME, Layout, mask};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    NonNegative,
    Negative,
}

impl Layout {
    /// The IDs of one sign that have a time, if there are any.
    pub fn timed_ids(&self, sign: Sign) -> Option<RangeInclusive<i64>> {
        self.ids_of_ticks(0, i128::MAX, sign)
    }

    /// The least ID of one sign whose time is at least `micros`.
    pub fn lowest_id(&self, micros: i128, sign: Sign) -> Option<i64> {
        self.ids_of_ticks(self.tick_at(micros - 1) + 1, i128::MAX, sign).map(|ids| *ids.start())
    }

    /// The greatest ID of one sign whose time is at most `micros`.
    pub fn highest_id(&self, micros: i128, sign: Sign) -> Option<i64> {
        self.ids_of_ticks(0, self.tick_at(micros), sign).map(|ids| *ids.end())
    }

    /// The IDs of one sign that have a time, in the ticks from `first` to `last`, which may be any numbers.
    fn ids_of_ticks(&self, first: i128, last: i128, sign: Sign) -> Option<RangeInclusive<i64>> {
        let (first, first_negative) =
            (first.max(self.first_timed_tick().into()), i128::from(self.ticks()));
        let (first, last) = match sign {
            Sign::NonNegative => (first, last.min(first_negative - 1)),
            Sign::Negative => (first.max(first_negative), last.min(mask(self.parts().time).into())),
        };
        let last = last.min(self.tick_at(i128::from(END_OF_TIME) * 1000 - 1));
        // The casts wrap, which is what makes an ID with its top bit set negative.
        let low_bits = self.low_bits();
        (first <= last).then(|| (first << low_bits) as i64..=(((last + 1) << low_bits) - 1) as i64)
    }
}
