//! A reading of the clock that stands in for later ones.

use snowflake_id_core::clock::recent::RecentReading;
use snowflake_id_core::time::UnixMillis;

use crate::cases;

const WALL: UnixMillis = UnixMillis(1_800_000_000_000);

#[test]
fn a_reading_stands_briefly_and_never_past_its_millisecond() {
    cases(100_000, |rng| {
        let (taken_at, megahertz) = (rng.u64(..), rng.u64(1000..6000));
        let nanos = 999_999 - (rng.u32(..1_000_000) >> rng.u8(..12));
        let passed = rng.u64(..2_000_000) >> rng.u8(..12);
        let cycles = taken_at.wrapping_add(passed * megahertz / 1000);
        match RecentReading::new(taken_at, WALL, nanos).at(cycles) {
            Some(wall) => {
                assert_eq!(wall, WALL);
                assert!(u64::from(nanos) + passed < 1_000_000 && passed < 66_000);
            }
            None => assert!(passed > 10_000 || nanos > 930_000),
        }
    });
}

#[test]
fn a_counter_that_went_back_or_was_never_read_proves_nothing() {
    assert_eq!(RecentReading::new(5000, WALL, 0).at(4999), None);
    assert_eq!(RecentReading::NONE.at(0), None);
}
