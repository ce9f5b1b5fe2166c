//! Reads the epoch of a spec. A wrong epoch misdates every ID, so text with two readings is refused.

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::{Timestamp, tz::TimeZone};

use super::invalid;
use crate::error::{Quoted, Result};

/// The epoch in Unix milliseconds, or the end of a sentence that says why it has none.
type Reading = std::result::Result<i64, &'static str>;

/// The units that a number may carry, in milliseconds.
const UNITS: [(&str, i64); 7] = [
    ("milliseconds", 1),
    ("millis", 1),
    ("ms", 1),
    ("seconds", 1000),
    ("secs", 1000),
    ("sec", 1000),
    ("s", 1000),
];

/// The ways of writing a date that leave no doubt which part is the day.
const DATE_FORMS: [&str; 9] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d %b %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%a %d %b %Y",
    "%a %b %d %Y",
];

/// Takes a spec's value, which is in lower case and has spaces where it had commas.
pub fn parse(value: &str) -> Result<i64> {
    // An epoch is often copied from a program, as in Java's 1_288_834_974_657L or JavaScript's 1288834974657n.
    let plain = value.strip_suffix(['l', 'n']).unwrap_or(value).replace('_', " ");
    let with_unit = UNITS
        .iter()
        .find_map(|(unit, millis)| Some((plain.strip_suffix(unit)?.trim_end(), *millis)));
    let (number, unit) = with_unit.map_or((&*plain, None), |(number, unit)| (number, Some(unit)));
    let reading = match (number.replace(' ', "").parse::<i64>(), unit) {
        (Ok(count), Some(unit)) => Ok(count.saturating_mul(unit)),
        (Ok(count), None) => read_number(number, count),
        (Err(_), _) => read_time(&with_iso_date(without_zone_label(value))),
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

/// Go and JavaScript print a zone's name after the offset: `+0800 CST`, `GMT+0800 (China Standard Time)`.
fn without_zone_label(value: &str) -> &str {
    let Some((time, label)) = value.split_once(" (").or_else(|| value.rsplit_once(' ')) else {
        return value;
    };
    let last_word = time.rsplit(' ').next().unwrap_or_default().trim_start_matches("gmt");
    let Some(offset) = last_word.strip_prefix(['+', '-']).filter(|digits| digits.len() >= 4) else {
        return value;
    };
    let agrees = match label {
        "utc" | "gmt" => offset.chars().all(|c| c == '0' || c == ':'),
        // Go repeats the offset for a zone that has no abbreviation.
        _ if label.starts_with(['+', '-']) => last_word.starts_with(label),
        _ => {
            label.ends_with(')')
                || label.chars().all(|c| c.is_ascii_alphabetic()) && label.len() > 2
        }
    };
    if agrees { time } else { value }
}

/// The text with its date, its hour and the name GMT spelled as in ISO 8601.
fn with_iso_date(value: &str) -> String {
    let Some((date, rest)) = DATE_FORMS.iter().find_map(|form| {
        let (parts, length) = BrokenDownTime::parse_prefix(form, value).ok()?;
        let rest =
            value.get(length..).filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))?;
        Some((parts.to_date().ok()?, rest))
    }) else {
        return value.into();
    };
    let mut rest = rest.to_string();
    if rest.starts_with([' ', 't']) && rest.find(':') == Some(2) {
        rest.insert(1, '0');
    }
    // JavaScript's GMT+0800 lies east of Greenwich. GMT+8 and GMT+08:00 may be POSIX's, and lie west.
    let is_javascript = rest
        .split_once("gmt")
        .is_some_and(|(_, offset)| offset.len() == 5 && !offset.contains(':'));
    format!("{date}{}", rest.replace("gmt", if is_javascript { "" } else { "utc" }))
}

fn read_time(value: &str) -> Reading {
    // Java's Date prints its year last.
    let java = ["%a %b %d %T utc %Y", "%a %b %d %T gmt %Y"];
    if let Some(time) = java.iter().find_map(|form| DateTime::strptime(form, value).ok()) {
        return read_time(&format!("{time}z").to_lowercase());
    }
    // Java prints a zone's name after the offset. The offset decides; a name alone is not looked up.
    let (value, zone) = match value.split_once('[') {
        Some((time, "utc]")) if !time.contains(':') => (time.trim_end(), None),
        Some((time, zone)) if zone.ends_with(']') => (time.trim_end(), Some(zone)),
        _ => (value, None),
    };
    if value.contains("utc+") || value.contains("utc-") {
        return Err("could lie east or west of Greenwich, as ISO and POSIX signs differ");
    }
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
