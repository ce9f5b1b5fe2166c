//! An ID as letters and digits. It is written with leading zeros, so that it sorts, and read with or
//! without them, because other libraries leave them out.

use super::common::{bad_text, non_negative, parse_digits, ungrouped};
use crate::error::{Kind, Quoted, Result};

const BASE62: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CROCKFORD: &[u8] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

fn format_digits(id: i64, alphabet: &[u8], width: u32) -> Result<String> {
    let (id, radix) = (non_negative(id)?, alphabet.len() as u64);
    let digit = |place: u32| char::from(alphabet[(id / radix.pow(place) % radix) as usize]);
    Ok((0..width).rev().map(digit).collect())
}

fn as_bigint(number: u128, format: &str, text: &str) -> Result<i64> {
    i64::try_from(number).map_err(|_| {
        Kind::OutOfRange.error(
            format!("{format} ID {} is out of range for bigint", Quoted(text)),
            format!("Only what snowflake_to_{format}() returns can be read back."),
        )
    })
}

pub fn to_base62(id: i64) -> Result<String> {
    format_digits(id, BASE62, 11)
}

pub fn from_base62(text: &str) -> Result<i64> {
    // No hyphen is skipped here: text with one is more likely base64url, which has other digits.
    let digits: String = text.split_whitespace().collect();
    let hint = "It has up to 11 characters of 0-9, A-Z and a-z.";
    let number =
        parse_digits(&digits, BASE62, 1..=11).ok_or_else(|| bad_text("base62", text, hint))?;
    as_bigint(number, "base62", text)
}

pub fn to_base32(id: i64) -> Result<String> {
    format_digits(id, CROCKFORD, 13)
}

pub fn from_base32(text: &str) -> Result<i64> {
    let digits = ungrouped(text).to_ascii_uppercase();
    let digits = digits.replace(['I', 'L'], "1").replace('O', "0");
    let hint = "It has up to 13 digits and letters other than U, and may have spaces and hyphens.";
    let number =
        parse_digits(&digits, CROCKFORD, 1..=13).ok_or_else(|| bad_text("base32", text, hint))?;
    as_bigint(number, "base32", text)
}
