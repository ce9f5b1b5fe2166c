//! Checks and errors that the formats share.

use std::ops::RangeInclusive;

use crate::error::{Error, Kind, Quoted, Result};
use crate::layout::Layout;

pub fn non_negative(id: i64) -> Result<u64> {
    u64::try_from(id).map_err(|_| {
        Kind::OutOfRange.error(format!("ID {id} is negative"), "Only IDs from 0 up are converted.")
    })
}

pub fn bad_text(format: &str, text: &str, hint: &str) -> Error {
    Kind::BadText.error(format!("invalid {format} ID: {}", Quoted(text)), hint)
}

/// For text that is well formed, but that no ID of this layout converts to.
pub fn not_from_layout(format: &str, text: &str, layout: &Layout) -> Error {
    let hint = format!("It was not made from an ID of layout \"{layout}\" with these arguments.");
    bad_text(format, text, &hint)
}

/// Text without the spaces and hyphens that people put between groups of digits. A hyphen in front
/// stays, because it may be a minus sign.
pub fn ungrouped(text: &str) -> String {
    // Word processors turn a hyphen into one of several dashes.
    let is_separator = |c: char| c.is_whitespace() || matches!(c, '-' | '\u{2010}'..='\u{2015}');
    let mut chars = text.trim_start().chars();
    chars.next().into_iter().chain(chars.filter(|c| !is_separator(*c))).collect()
}

/// The number that digits spell, if there are as many as `widths` allows.
pub fn parse_digits(digits: &str, alphabet: &[u8], widths: RangeInclusive<usize>) -> Option<u128> {
    widths.contains(&digits.len()).then_some(())?;
    digits.bytes().try_fold(0, |sum: u128, digit| {
        Some(sum * alphabet.len() as u128 + alphabet.iter().position(|d| *d == digit)? as u128)
    })
}
