//! What the horizon file holds.
//!
//! It has four fields, which version 0.1.0 reads too. More follow in the tail, which that version
//! passes over. The tail is left out while it has nothing to say.

use super::rewinds::{Rewinds, Span};
use crate::error::Result;
use crate::record;
use crate::time::{Millis, UnixMillis};

pub const NAME: &str = "snowflake_id.horizon";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HorizonFile {
    pub horizon: UnixMillis,
    /// The clock's highest reading.
    pub clock: UnixMillis,
    /// The last rewind lowers to `rewound_to` every database horizon whose write is at or before
    /// `rewound_lsn` in the WAL.
    pub rewound_to: UnixMillis,
    pub rewound_lsn: u64,
    /// How much of the horizon came from databases' horizons that no operator has confirmed.
    pub unconfirmed: Millis,
    /// Where the horizon landed when it last leapt far ahead, or 0. No horizon was written in the
    /// time that it leapt over.
    pub leapt_to: UnixMillis,
    pub rewinds: Rewinds,
}

impl HorizonFile {
    pub fn encode(&self) -> Vec<u8> {
        let mut fields =
            vec![self.horizon.0, self.clock.0, self.rewound_to.0, self.rewound_lsn as i64];
        let mut tail = vec![self.unconfirmed.0, self.leapt_to.0];
        for span in &self.rewinds.0 {
            tail.extend([span.to.0, span.from.0, span.until.0, span.mark, span.file.0]);
        }
        if tail != [0, 0] {
            fields.extend(tail);
        }
        record::seal(&fields, &[])
    }

    /// `None` if the file is damaged.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>> {
        let Some(([horizon, clock, rewound_to, lsn], tail)) = record::unseal(NAME, bytes)? else {
            return Ok(None);
        };
        let tail: Vec<i64> = tail.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
        let (&[unconfirmed, leapt_to], spans) = tail.split_first_chunk().unwrap_or((&[0, 0], &[]));
        let span = |&[to, from, until, mark, file]: &[i64; 5]| Span {
            to: UnixMillis(to),
            from: UnixMillis(from),
            until: UnixMillis(until),
            mark,
            file: UnixMillis(file),
        };
        Ok(Some(Self {
            horizon: UnixMillis(horizon),
            clock: UnixMillis(clock),
            rewound_to: UnixMillis(rewound_to),
            rewound_lsn: lsn as u64,
            unconfirmed: Millis(unconfirmed),
            leapt_to: UnixMillis(leapt_to),
            rewinds: Rewinds(spans.as_chunks().0.iter().map(span).collect()),
        }))
    }
}
