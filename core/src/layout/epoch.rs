//! Reads the epoch of a spec. A wrong epoch misdates every ID, so text with two readings is refused.

use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, tz::TimeZone};

use super::invalid;
use crate::error::{Quoted, Result};

/// The epoch in Unix milliseconds, or the end of a sentence that says why it has none.
type Reading = std::result::Result<i64, &'static str>;

/// Takes a spec's value, which is in lower case and has spaces where it had commas.
pub fn parse(value: &str) -> Result<i64> {
    // An epoch is often copied from a program, as in Java's 1_288_834_974_657L or JavaScript's 1288834974657n.
    let plain = value.strip_suffix(['l', 'n']).unwrap_or(value).replace('_', " ");
    let reading = match plain.replace(' ', "").parse() {
        Ok(number) => read_number(&plain, number),
        Err(_) => read_time(value),
    };
    reading.map_err(|why| {
        let hint = "Write a UTC date like 2025-01-01, a time with its offset like \
                    2025-01-01T00:00:00+08:00, or Unix milliseconds like 1735689600000.";
        invalid(format!("epoch {} {why}", Quoted(value)), hint)
    })
}

fn read_number(value: &str, number: i64) -> Reading {
    let groups: Vec<&str> = value.trim_start_matches(['+', '-', ' ']).split(' ').collect();
    let digits = groups.concat();
    let in_thousands = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    if (1900..2200).contains(&number) {
        Err("may be a year or milliseconds")
    } else if groups.len() > 1 && !in_thousands {
        Err("may be a date or milliseconds")
    // As seconds these are the years 1973 to 2286, and as milliseconds the first months of 1970.
    } else if (100_000_000..10_000_000_000).contains(&number.unsigned_abs()) {
        Err("may be seconds or milliseconds")
    } else if number > 0 && may_be_a_date(&digits) {
        Err("may be a date or milliseconds")
    } else {
        Ok(number)
    }
}

/// Whether digits start with a year, month and day in any usual order, and end in a time of day.
fn may_be_a_date(digits: &str) -> bool {
    // As a number, a date loses the zero in front of its day or month.
    let digits = if digits.len() == 7 { format!("0{digits}") } else { digits.into() };
    let pairs: Option<Vec<u8>> =
        (0..digits.len()).step_by(2).map(|at| digits.get(at..at + 2)?.parse().ok()).collect();
    let is_century = |century| (19..=21).contains(&century);
    let is_day = |month, day| (1..=12).contains(&month) && (1..=31).contains(&day);
    let is_day_either_way = |a, b| is_day(a, b) || is_day(b, a);
    let is_time = |time: &[u8]| {
        time.len() <= 3 && time.iter().zip([24, 60, 60]).all(|(part, end)| *part < end)
    };
    let pairs = pairs.unwrap_or_default();
    let with_century = matches!(pairs[..], [a, b, c, d, ref time @ ..] if is_time(time)
        && (is_century(a) && is_day(c, d) || is_day_either_way(a, b) && is_century(c)));
    let without_century = matches!(pairs[..], [a, b, c, ref time @ ..] if is_time(time) && time.len() != 1
        && (is_day(b, c) || is_day_either_way(a, b)));
    let month_only =
        matches!(pairs[..], [century, _, month] if is_century(century) && is_day(month, 1));
    with_century || without_century || month_only
}

fn read_time(value: &str) -> Reading {
    // Java prints a zone's name after the offset. The offset decides; a name alone is not looked up.
    let (value, zone) = match value.split_once('[') {
        Some((time, "utc]")) if !time.contains(':') => (time.trim_end(), None),
        Some((time, zone)) if zone.ends_with(']') => (time.trim_end(), Some(zone)),
        _ => (value, None),
    };
    let iso = match value.split_once(' ') {
        Some((date, time)) if !date.contains('t') && time.contains(':') => {
            format!("{date}t{}", time.replace(' ', ""))
        }
        _ => value.replace(' ', ""),
    };
    let time = if iso.contains('[') {
        None
    } else if iso.replace("utc", "").contains('t') {
        iso.replace("utc", "z").parse::<Timestamp>().ok()
    } else {
        let date = iso.trim_end_matches("utc").parse::<Date>().ok().filter(|_| zone.is_none());
        date.and_then(|date| date.to_zoned(TimeZone::UTC).ok()).map(|start| start.timestamp())
    };
    match (time, iso.parse::<DateTime>()) {
        (Some(time), _) if time.subsec_nanosecond() % 1_000_000 == 0 => Ok(time.as_millisecond()),
        (Some(_), _) => Err("is not a whole millisecond"),
        (None, Ok(local)) if local.year() > 2199 => Err("is after 2199"),
        (None, Ok(_)) if zone.is_some() => Err("names a time zone, but has no UTC offset"),
        (None, Ok(_)) => Err("has no UTC offset"),
        (None, Err(_)) => Err("is neither Unix milliseconds nor ISO 8601"),
    }
}
