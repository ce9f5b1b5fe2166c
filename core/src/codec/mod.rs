//! Lossless conversions of non-negative IDs to other formats, which sort as the IDs do.

pub mod cipher;

use jiff::{Timestamp, civil::DateTime, tz::Offset};

use crate::error::{Error, Kind, Quoted, Result};
use crate::layout::{Layout, mask};
use crate::time::UnixMillis;

const BASE62: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CROCKFORD: &[u8] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const UUID_VERSION_AND_VARIANT: u128 = 0x7 << 76 | 0b10 << 62;
const BATCH_TIME: &str = "%Y%m%d%H%M%S%3f";

pub fn non_negative(id: i64) -> Result<u64> {
    u64::try_from(id).map_err(|_| {
        Kind::OutOfRange.error(format!("ID {id} is negative"), "Only IDs from 0 up are converted.")
    })
}

fn bad_text(format: &str, text: &str, hint: &str) -> Error {
    Kind::BadText.error(format!("invalid {format} ID: {}", Quoted(text)), hint)
}

fn foreign(format: &str, text: &str, layout: &Layout) -> Error {
    let hint = format!("It was not made from an ID of layout \"{layout}\" with these arguments.");
    bad_text(format, text, &hint)
}

fn spell(id: i64, alphabet: &[u8], width: u32) -> Result<String> {
    let (id, radix) = (non_negative(id)?, alphabet.len() as u64);
    let digit = |place: u32| char::from(alphabet[(id / radix.pow(place) % radix) as usize]);
    Ok((0..width).rev().map(digit).collect())
}

/// The number that exactly `width` digits spell.
fn read(digits: &str, alphabet: &[u8], width: usize) -> Option<u128> {
    (digits.len() == width).then_some(())?;
    digits.bytes().try_fold(0, |sum: u128, digit| {
        Some(sum * alphabet.len() as u128 + alphabet.iter().position(|d| *d == digit)? as u128)
    })
}

fn narrow(number: u128, format: &str, text: &str) -> Result<i64> {
    i64::try_from(number).map_err(|_| {
        Kind::OutOfRange.error(
            format!("{format} ID {} is out of range for bigint", Quoted(text)),
            format!("Only what snowflake_to_{format}() returns can be read back."),
        )
    })
}

/// An ID's time in units of `unit` ms, for a format that has `bits` bits for it.
fn embedded_time(id: i64, layout: &Layout, format: &str, unit: i64, bits: u8) -> Result<u64> {
    non_negative(id)?;
    let time = layout.time_of(id)?;
    u64::try_from(time.div_euclid(unit)).ok().filter(|time| *time <= mask(bits)).ok_or_else(|| {
        Kind::OutOfRange.error(
            format!("the time of ID {id}, {}, does not fit {format}", UnixMillis(time)),
            "Name the layout that made the ID, or use base62, which holds any ID.",
        )
    })
}

pub fn to_base62(id: i64) -> Result<String> {
    spell(id, BASE62, 11)
}

pub fn from_base62(text: &str) -> Result<i64> {
    let number = read(text.trim(), BASE62, 11)
        .ok_or_else(|| bad_text("base62", text, "It has 11 characters of 0-9, A-Z and a-z."))?;
    narrow(number, "base62", text)
}

pub fn to_base32(id: i64) -> Result<String> {
    spell(id, CROCKFORD, 13)
}

pub fn from_base32(text: &str) -> Result<i64> {
    let digits = text.trim().to_ascii_uppercase().replace('-', "");
    let digits = digits.replace(['I', 'L'], "1").replace('O', "0");
    let hint = "It has 13 digits and letters other than U, and may have hyphens.";
    let number = read(&digits, CROCKFORD, 13).ok_or_else(|| bad_text("base32", text, hint))?;
    narrow(number, "base32", text)
}

/// A version 7 UUID: the ID's time, its top bit at the end of `rand_a`, and the rest as `rand_b`.
pub fn to_uuid(id: i64, layout: &Layout) -> Result<u128> {
    let time = u128::from(embedded_time(id, layout, "a UUID", 1, 48)?);
    let (top, rest) = (id as u128 >> 62, u128::from(id as u64 & mask(62)));
    Ok(time << 80 | UUID_VERSION_AND_VARIANT | top << 64 | rest)
}

pub fn from_uuid(uuid: u128, layout: &Layout) -> Result<i64> {
    let id = (((uuid >> 64) as u64 & 1) << 62 | uuid as u64 & mask(62)) as i64;
    if to_uuid(id, layout) == Ok(uuid) {
        Ok(id)
    } else {
        Err(foreign("uuid", &format!("{uuid:032x}"), layout))
    }
}

pub fn to_objectid(id: i64, layout: &Layout) -> Result<String> {
    Ok(format!("{:08x}{id:016x}", embedded_time(id, layout, "an ObjectId", 1000, 32)?))
}

pub fn from_objectid(text: &str, layout: &Layout) -> Result<i64> {
    let digits = text.trim().to_ascii_lowercase();
    let id = read(&digits, b"0123456789abcdef", 24)
        .ok_or_else(|| bad_text("objectid", text, "It has 24 hexadecimal digits."))?
        as i64;
    if to_objectid(id, layout) == Ok(digits) {
        Ok(id)
    } else {
        Err(foreign("objectid", text, layout))
    }
}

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
        let offset = i32::try_from(offset_micros / 1_000_000)
            .ok()
            .filter(|seconds| offset_micros % 60_000_000 == 0 && seconds.unsigned_abs() < 86_400)
            .and_then(|seconds| Offset::from_seconds(seconds).ok())
            .ok_or_else(|| {
                Kind::BadArgument.error(
                    format!("utc_offset of {} seconds is invalid", offset_micros as f64 / 1e6),
                    "Use whole minutes, less than a day either way, such as '8 hours' or '-05:30'.",
                )
            })?;
        Ok(Self { layout, offset })
    }

    pub fn spell(&self, id: i64, tenant: i32, module: i32) -> Result<String> {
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
        let Ok(time) = Timestamp::from_millisecond(time) else {
            return Err(Kind::OutOfRange.error(
                format!("the time of ID {id} is past the year 9999"),
                "Name the layout that made the ID.",
            ));
        };
        let local = self.offset.to_datetime(time).strftime(BATCH_TIME);
        Ok(format!("{local}{tenant:05}{module:02}{low:07}"))
    }

    pub fn read(&self, text: &str) -> Result<i64> {
        let digits = text.trim();
        if read(digits, b"0123456789", 31).is_none() {
            return Err(bad_text("batch", text, "It has 31 decimal digits."));
        }
        let id = || {
            let local = DateTime::strptime(BATCH_TIME, &digits[..17]).ok()?;
            let time = self.offset.to_timestamp(local).ok()?.as_microsecond();
            let id =
                self.layout.make(time.into(), 0, 0).ok()? | digits[24..].parse::<i64>().ok()?;
            let again = self.spell(id, digits[17..22].parse().ok()?, digits[22..24].parse().ok()?);
            (again.ok()? == digits).then_some(id)
        };
        id().ok_or_else(|| foreign("batch", text, self.layout))
    }
}
