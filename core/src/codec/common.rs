//! Checks and errors that the formats share.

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

/// The number that exactly `width` digits spell.
pub fn parse_digits(digits: &str, alphabet: &[u8], width: usize) -> Option<u128> {
    (digits.len() == width).then_some(())?;
    digits.bytes().try_fold(0, |sum: u128, digit| {
        Some(sum * alphabet.len() as u128 + alphabet.iter().position(|d| *d == digit)? as u128)
    })
}
