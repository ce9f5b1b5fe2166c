//! The stored form of the extension's files.
//!
//! A file is `SFID`, a format number (4 bytes), 8-byte fields, a tail of any length, and a CRC-32
//! of all that. Numbers are little-endian.

use crate::error::{Kind, Result};

const MAGIC: &[u8; 4] = b"SFID";
const FORMAT: u32 = 1;

pub use crc32fast::hash as checksum;

pub fn seal(fields: &[i64], tail: &[u8]) -> Vec<u8> {
    let mut bytes = [*MAGIC, FORMAT.to_le_bytes()].concat();
    bytes.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
    bytes.extend(tail);
    bytes.extend(checksum(&bytes).to_le_bytes());
    bytes
}

/// A file's fields and tail, or `None` if it is damaged. A sound file of another format is an
/// error, as passing over it would forget what it says.
pub fn unseal<'a, const N: usize>(
    name: &str,
    bytes: &'a [u8],
) -> Result<Option<([i64; N], &'a [u8])>> {
    let Some((format, body)) = bytes
        .split_last_chunk()
        .filter(|(sealed, crc)| checksum(sealed) == u32::from_le_bytes(**crc))
        .and_then(|(sealed, _)| sealed.strip_prefix(MAGIC)?.split_first_chunk())
    else {
        return Ok(None);
    };
    let format = u32::from_le_bytes(*format);
    if format != FORMAT {
        return Err(Kind::Refused.error(
            format!("file \"{name}\" has format {format}, and this version reads format {FORMAT}"),
            "Install the version of snowflake_id that wrote it.",
        ));
    }
    Ok(body.split_at_checked(N * 8).map(|(fields, tail)| {
        (std::array::from_fn(|i| i64::from_le_bytes(fields.as_chunks().0[i])), tail)
    }))
}
