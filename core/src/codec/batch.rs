//! An ID as a batch ID: 31 digits that show its local time, a tenant and a module.

use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::common::{bad_text, non_negative, not_from_layout, parse_digits, ungrouped};
use crate::error::{Kind, Result};
use crate::layout::{Layout, mask};

const BATCH_TIME: &str = "%Y%m%d%H%M%S%3f";

/// How the time in a batch ID is written and read.
pub struct Batch<'a> {
    layout: &'a Layout,
    offset: Offset,
}

impl<'a> Batch<'a> {
    pub fn new(layout: &'a Layout, offset_micros: i128) -> Result<Self> {
        if layout.low_bits() > 23 {
            return Err(Kind::BadArgument.error(
                format!("layout \"{layout}\" has {} bits below the time", layout.low_bits()),
                "A batch ID has 7 digits for them, which hold 23 bits. Use another format.",
            ));
        }
        Ok(Self { layout, offset: read_offset(offset_micros)? })
    }

    pub fn encode(&self, id: i64, tenant: i32, module: i32) -> Result<String> {
        for (name, value, most) in [("tenant_id", tenant, 99_999), ("module", module, 99)] {
            if !(0..=most).contains(&value) {
                return Err(Kind::OutOfRange.error(
                    format!("{name} {value} does not fit a batch ID"),
                    format!("Use a {name} from 0 to {most}."),
                ));
            }
        }
        let low = non_negative(id)? & mask(self.layout.low_bits());
        let time = self.layout.time_of(id)?;
        let Ok(time) = Timestamp::from_millisecond(time.0) else {
            return Err(Kind::OutOfRange.error(
                format!("the time of ID {id} is past the year 9999"),
                "Name the layout that made the ID.",
            ));
        };
        let local = self.offset.to_datetime(time).strftime(BATCH_TIME);
        Ok(format!("{local}{tenant:05}{module:02}{low:07}"))
    }

    pub fn decode(&self, text: &str) -> Result<i64> {
        let digits = ungrouped(text);
        if parse_digits(&digits, b"0123456789", 31..=31).is_none() {
            return Err(bad_text("batch", text, "It has 31 decimal digits."));
        }
        // 17 digits of time, 5 of tenant, 2 of module and 7 of low bits. Encoding the ID again shows
        // that the time is a tick's start, and that the low bits fit.
        let id = || {
            let local = DateTime::strptime(BATCH_TIME, &digits[..17]).ok()?;
            let time = self.offset.to_timestamp(local).ok()?.as_microsecond();
            let id =
                self.layout.make(time.into(), 0, 0).ok()? | digits[24..].parse::<i64>().ok()?;
            let again = self.encode(id, digits[17..22].parse().ok()?, digits[22..24].parse().ok()?);
            (again.ok()? == digits).then_some(id)
        };
        id().ok_or_else(|| not_from_layout("batch", text, self.layout))
    }
}

/// PostgreSQL reads '+0900' as 900 seconds, which is whole minutes. Every offset that is written so,
/// or as a number of hours or minutes, comes to less than an hour, and no time zone but UTC's does.
fn read_offset(micros: i128) -> Result<Offset> {
    let is_plausible =
        |seconds: &i32| *seconds == 0 || (3600..86_400).contains(&seconds.unsigned_abs());
    let seconds = i32::try_from(micros / 1_000_000).ok().filter(|_| micros % 60_000_000 == 0);
    let offset = seconds.filter(is_plausible).and_then(|it| Offset::from_seconds(it).ok());
    offset.ok_or_else(|| {
        Kind::BadArgument.error(
            format!("utc_offset of {} seconds is invalid", micros as f64 / 1e6),
            format!(
                "PostgreSQL reads a number without a unit or a colon as seconds. Use 0, or whole \
                 minutes from an hour to less than a day either way, such as '{}'.",
                likely_offset(micros / 1_000_000)
            ),
        )
    })
}

/// The offset that someone meant who wrote this number, or else an example.
fn likely_offset(number: i128) -> String {
    let sign = if number < 0 { '-' } else { '+' };
    match number.unsigned_abs() {
        hours @ 1..=14 => format!("{sign}{hours:02}:00"),
        clock @ 100..=1400 if [0, 30, 45].contains(&(clock % 100)) => {
            format!("{sign}{:02}:{:02}", clock / 100, clock % 100)
        }
        minutes @ 60..=840 if minutes % 15 == 0 => {
            format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
        }
        _ => "-05:30".into(),
    }
}
