//! Where an ID keeps its time, node and sequence.

mod epoch;
pub mod presets;
pub mod ranges;
mod spec;

use crate::error::{Error, Kind, Result};
use crate::time::UnixMillis;

/// The first time that `timestamptz` can't hold.
const END_OF_TIME: i64 = 9_224_318_016_000_000;
/// Epochs lie from 1900 to 2200, so that a counter's 64 bits outlast every layout.
const EPOCHS: std::ops::Range<i64> = -2_208_988_800_000..7_258_118_400_000;
/// For how long after its epoch a layout's values have no time, in milliseconds. The numbers that a
/// table had before it was adopted, 1, 2, 3 and so on, lie there.
const TIMELESS: u64 = 3_600_000;
const FORMAT: u8 = 1;
const SEQUENCE_ABOVE_NODE: u8 = 1;
const WORKER_ABOVE_DATACENTER: u8 = 2;

/// A layout's parts, as a spec states them. Widths are in bits, and 0 for an absent field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts {
    pub time: u8,
    pub datacenter: u8,
    pub worker: u8,
    pub sequence: u8,
    pub sequence_above_node: bool,
    pub worker_above_datacenter: bool,
    /// The length of a tick, in milliseconds.
    pub unit: u16,
    /// When the first tick starts, in Unix milliseconds.
    pub epoch: i64,
}

/// A valid layout in its stored form, which never changes: format, four widths, order flags,
/// then unit and epoch, big-endian. Equal layouts have equal bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Layout([u8; 16]);

/// What an ID holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fields {
    pub time: UnixMillis,
    pub node: u32,
    pub datacenter: u32,
    pub worker: u32,
    pub sequence: u32,
}

/// The number whose lowest `bits` bits are set.
pub const fn mask(bits: u8) -> u64 {
    ((1u128 << bits) - 1) as u64
}

impl Parts {
    /// Packs parts that are known to be valid.
    const fn pack(self) -> Layout {
        let mut flags = 0;
        if self.sequence_above_node && self.sequence > 0 && self.datacenter + self.worker > 0 {
            flags |= SEQUENCE_ABOVE_NODE;
        }
        if self.worker_above_datacenter && self.datacenter > 0 && self.worker > 0 {
            flags |= WORKER_ABOVE_DATACENTER;
        }
        let [u0, u1] = self.unit.to_be_bytes();
        let head = [FORMAT, self.time, self.datacenter, self.worker, self.sequence, flags, u0, u1];
        let head = u64::from_be_bytes(head) as u128;
        Layout((head << 64 | self.epoch as u64 as u128).to_be_bytes())
    }

    /// Packs the parts, or says which of them is not valid.
    pub fn check(self) -> Result<Layout> {
        let node = u32::from(self.datacenter) + u32::from(self.worker);
        let total = u32::from(self.time) + node + u32::from(self.sequence);
        let (fault, hint) = if self.time == 0 {
            ("time has no bits".into(), "Give time at least 1 bit; 41 last 69 years at 1 ms.")
        } else if self.sequence > 20 {
            (format!("sequence has {} bits", self.sequence), "Give sequence at most 20 bits.")
        } else if node > 31 {
            (format!("datacenter and worker have {node} bits"), "Give them at most 31 together.")
        } else if total > 64 {
            (format!("its fields total {total} bits"), "Give the fields at most 64 together.")
        } else if !(1..=1000).contains(&self.unit) {
            (format!("unit is {} ms", self.unit), "Use a unit from 1ms to 1s.")
        } else if !EPOCHS.contains(&self.epoch) {
            (format!("epoch is {}", UnixMillis(self.epoch)), "Use an epoch from 1900 to 2199.")
        } else {
            return Ok(self.pack());
        };
        Err(invalid(fault, hint))
    }
}

fn invalid(fault: String, hint: &str) -> Error {
    Kind::BadArgument.error(format!("invalid snowflake layout: {fault}"), hint)
}

impl Layout {
    /// Reads a stored form that came from outside the server.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if let Ok(given) = bytes.try_into().map(Self)
            && given.parts().check()? == given
        {
            return Ok(given);
        }
        Err(invalid("its binary form is not of format 1".into(), "Send the layout as text."))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    #[inline]
    pub fn parts(&self) -> Parts {
        let [_, time, datacenter, worker, sequence, flags, u0, u1, epoch @ ..] = self.0;
        Parts {
            time,
            datacenter,
            worker,
            sequence,
            sequence_above_node: flags & SEQUENCE_ABOVE_NODE != 0,
            worker_above_datacenter: flags & WORKER_ABOVE_DATACENTER != 0,
            unit: u16::from_be_bytes([u0, u1]),
            epoch: i64::from_be_bytes(epoch),
        }
    }

    pub fn node_bits(&self) -> u8 {
        self.parts().datacenter + self.parts().worker
    }

    /// The number of bits below the time.
    pub fn low_bits(&self) -> u8 {
        self.node_bits() + self.parts().sequence
    }

    pub fn bits(&self) -> u8 {
        self.parts().time + self.low_bits()
    }

    pub fn sequence_shift(&self) -> u8 {
        if self.parts().sequence_above_node { self.node_bits() } else { 0 }
    }

    /// The shifts of the datacenter and the worker.
    fn node_shifts(&self) -> (u8, u8) {
        let parts = self.parts();
        let base = if parts.sequence_above_node { 0 } else { parts.sequence };
        if parts.worker_above_datacenter {
            (base, base + parts.datacenter)
        } else {
            (base + parts.worker, base)
        }
    }

    /// The number of ticks whose IDs are not negative.
    pub fn ticks(&self) -> u64 {
        1 << (self.bits().min(63) - self.low_bits())
    }

    pub fn ids_per_second(&self) -> i64 {
        (1000 << self.parts().sequence) / i64::from(self.parts().unit)
    }

    /// The first tick that starts an hour or more after the epoch. Earlier values have no time, and
    /// are never issued. A layout that lasts less than that hour has no such tick in its IDs.
    #[inline]
    pub fn first_timed_tick(&self) -> u64 {
        TIMELESS.div_ceil(self.parts().unit.into())
    }

    /// When that tick starts.
    pub fn starts_at(&self) -> UnixMillis {
        let Parts { unit, epoch, .. } = self.parts();
        UnixMillis(epoch + self.first_timed_tick() as i64 * i64::from(unit))
    }

    /// The least ID that has a time, or `i64::MAX` if there is none.
    pub fn first_timed_id(&self) -> i64 {
        self.min_id(self.starts_at().micros())
    }

    /// The first time that the layout can't generate in, if a `timestamptz` can hold it.
    pub fn expires_at(&self) -> Option<UnixMillis> {
        self.tick_time(self.ticks())
    }

    #[inline]
    fn tick_time(&self, tick: u64) -> Option<UnixMillis> {
        let Parts { unit, epoch, .. } = self.parts();
        let time = i128::from(tick) * i128::from(unit) + i128::from(epoch);
        (time < END_OF_TIME.into()).then_some(UnixMillis(time as i64))
    }

    /// The tick that holds a time in microseconds; it may lie outside the layout.
    fn tick_at(&self, micros: i128) -> i128 {
        let Parts { unit, epoch, .. } = self.parts();
        (micros - i128::from(epoch) * 1000).div_euclid(i128::from(unit) * 1000)
    }

    /// A node number's bits, in their place.
    pub fn place_node(&self, node: i64) -> Result<u64> {
        let most = mask(self.node_bits());
        let Some(node) = u64::try_from(node).ok().filter(|node| *node <= most) else {
            return Err(Kind::OutOfRange.error(
                format!("node number {node} does not fit layout \"{self}\""),
                format!("Use a node number from 0 to {most}, or a layout with more worker bits."),
            ));
        };
        let worker = self.parts().worker;
        let (datacenter_shift, worker_shift) = self.node_shifts();
        Ok((node >> worker) << datacenter_shift | (node & mask(worker)) << worker_shift)
    }

    /// When an ID was issued, or `None` if it lies in the layout's first hour or outside the layout.
    #[inline]
    pub fn issued_at(&self, id: i64) -> Option<UnixMillis> {
        self.checked_time_of(id).filter(|time| time.0 - self.parts().epoch >= TIMELESS as i64)
    }

    /// The start of an ID's tick, even in the first hour, or `None` if the ID is outside the layout.
    #[inline]
    pub fn checked_time_of(&self, id: i64) -> Option<UnixMillis> {
        let tick = id as u64 >> self.low_bits();
        // The tick must fit the time's bits. There may be 64, which is too many to shift by at once.
        self.tick_time(tick).filter(|_| tick >> (self.parts().time - 1) <= 1)
    }

    pub fn time_of(&self, id: i64) -> Result<UnixMillis> {
        self.checked_time_of(id).ok_or_else(|| self.outside(id))
    }

    #[cold]
    fn outside(&self, id: i64) -> Error {
        let hint = if id as u64 > mask(self.bits()) {
            format!("Its IDs run from 0 to {}. Name the layout that made it.", mask(self.bits()))
        } else {
            "Its time is past the end of timestamptz. Name the layout that made it.".into()
        };
        Kind::OutOfRange.error(format!("ID {id} is outside layout \"{self}\""), hint)
    }

    pub fn decode(&self, id: i64) -> Result<Fields> {
        let parts = self.parts();
        let field = |shift: u8, bits: u8| (id as u64 >> shift & mask(bits)) as u32;
        let (datacenter_shift, worker_shift) = self.node_shifts();
        let datacenter = field(datacenter_shift, parts.datacenter);
        let worker = field(worker_shift, parts.worker);
        Ok(Fields {
            time: self.time_of(id)?,
            node: datacenter << parts.worker | worker,
            datacenter,
            worker,
            sequence: field(self.sequence_shift(), parts.sequence),
        })
    }

    /// The ID of the tick that holds `micros`.
    pub fn make(&self, micros: i128, node: i64, sequence: i64) -> Result<i64> {
        let Parts { epoch, sequence: bits, .. } = self.parts();
        let Some(tick) = u64::try_from(self.tick_at(micros)).ok().filter(|t| *t < self.ticks())
        else {
            let time = i64::try_from(micros.div_euclid(1000)).map(|ms| UnixMillis(ms).to_string());
            let end = self.expires_at().map(|end| format!(" until {end}"));
            return Err(Kind::OutOfRange.error(
                format!("time {} is outside layout \"{self}\"", time.unwrap_or("infinity".into())),
                format!("The layout runs from {}{}.", UnixMillis(epoch), end.unwrap_or_default()),
            ));
        };
        if sequence as u64 > mask(bits) {
            return Err(Kind::OutOfRange.error(
                format!("sequence {sequence} does not fit layout \"{self}\""),
                format!("Use a sequence from 0 to {}.", mask(bits)),
            ));
        }
        let low = self.place_node(node)? | (sequence as u64) << self.sequence_shift();
        Ok((tick << self.low_bits() | low) as i64)
    }

    /// The least ID whose time is at least `micros`, or `i64::MAX` if there is none.
    pub fn min_id(&self, micros: i128) -> i64 {
        match self.tick_at(micros - 1) + 1 {
            tick if tick >= self.ticks().into() => i64::MAX,
            tick => (tick.max(0) << self.low_bits()) as i64,
        }
    }

    /// The greatest ID whose time is at most `micros`, or -1 if there is none.
    pub fn max_id(&self, micros: i128) -> i64 {
        let ticks = (self.tick_at(micros) + 1).clamp(0, self.ticks().into());
        ((ticks << self.low_bits()) - 1) as i64
    }
}
