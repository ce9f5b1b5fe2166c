//! An ID inside the identifiers of other systems, UUIDs and ObjectIds, which hold a time too.

use super::common::{bad_text, non_negative, not_from_layout, parse_digits, ungrouped};
use crate::error::{Kind, Result};
use crate::layout::{Layout, mask};

const UUID_VERSION_AND_VARIANT: u128 = 0x7 << 76 | 0b10 << 62;

/// An ID's time in units of `unit` ms, for a format that has `bits` bits for it.
fn embedded_time(id: i64, layout: &Layout, format: &str, unit: i64, bits: u8) -> Result<u64> {
    non_negative(id)?;
    let time = layout.time_of(id)?;
    u64::try_from(time.0.div_euclid(unit)).ok().filter(|time| *time <= mask(bits)).ok_or_else(
        || {
            Kind::OutOfRange.error(
                format!("the time of ID {id}, {time}, does not fit {format}"),
                "Name the layout that made the ID, or use base62, which holds any ID.",
            )
        },
    )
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
        Err(not_from_layout("uuid", &format!("{uuid:032x}"), layout))
    }
}

pub fn to_objectid(id: i64, layout: &Layout) -> Result<String> {
    Ok(format!("{:08x}{id:016x}", embedded_time(id, layout, "an ObjectId", 1000, 32)?))
}

pub fn from_objectid(text: &str, layout: &Layout) -> Result<i64> {
    let plain = ungrouped(text).to_ascii_lowercase();
    // MongoDB's shell and drivers print ObjectId('...').
    let inner = plain.strip_prefix("objectid(").and_then(|rest| rest.strip_suffix(')'));
    let digits = inner.map_or(&*plain, |quoted| quoted.trim_matches(['"', '\'']));
    let id = parse_digits(digits, b"0123456789abcdef", 24..=24)
        .ok_or_else(|| bad_text("objectid", text, "It has 24 hexadecimal digits."))?
        as i64;
    if to_objectid(id, layout).as_deref() == Ok(digits) {
        Ok(id)
    } else {
        Err(not_from_layout("objectid", text, layout))
    }
}
