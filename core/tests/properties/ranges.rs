//! Ranges of IDs against decoding each ID.

use snowflake_id_core::layout::ranges::Sign;
use snowflake_id_core::time::UnixMillis;

use crate::{any_layout, cases};

#[test]
fn ranges_hold_exactly_the_ids_whose_times_qualify() {
    cases(5000, |rng| {
        let layout = any_layout(rng);
        let any_id = rng.i64(..) >> rng.u8(..64);
        let near =
            layout.checked_time_of(any_id).unwrap_or(UnixMillis(layout.parts().epoch)).micros();
        let micros = near + (rng.i128(-1 << 90..1 << 90) >> rng.u8(..100));
        let micros = if rng.bool() { micros } else { near + rng.i128(-1..=1) };

        for sign in [Sign::NonNegative, Sign::Negative] {
            let all = layout.timed_ids(sign);
            let (lowest, highest) =
                (layout.lowest_id(micros, sign), layout.highest_id(micros, sign));
            let edges = all.iter().flat_map(|ids| [*ids.start(), *ids.end()]);
            let marks = edges.chain(lowest).chain(highest).chain([any_id, 0, i64::MAX]);
            for id in marks.flat_map(|id| [id.wrapping_sub(1), id, id.wrapping_add(1)]) {
                let time = layout.issued_at(id).filter(|_| (id < 0) == (sign == Sign::Negative));
                assert_eq!(all.as_ref().is_some_and(|ids| ids.contains(&id)), time.is_some());
                if let Some(time) = time.map(UnixMillis::micros) {
                    assert_eq!(lowest.is_some_and(|lowest| id >= lowest), time >= micros);
                    assert_eq!(highest.is_some_and(|highest| id <= highest), time <= micros);
                }
            }
        }
    });
}
