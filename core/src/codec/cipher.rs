//! A keyed permutation of the non-negative IDs: FF1 with AES-256 over 63 binary digits.

use aes::Aes256;
use fpe::ff1::{FF1, FlexibleNumeralString};

use crate::codec::non_negative;
use crate::error::{Kind, Result};

pub struct Cipher {
    key: Vec<u8>,
    ff1: FF1<Aes256>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Encrypt,
    Decrypt,
}

impl Cipher {
    pub fn new(key: &[u8]) -> Result<Self> {
        if key.len() != 32 {
            return Err(Kind::BadArgument.error(
                format!("key has {} bytes, not 32", key.len()),
                "Use 32 random bytes. Hexadecimal digits need \\x before them, or decode(..., 'hex').",
            ));
        }
        Ok(Self { key: key.to_vec(), ff1: FF1::new(key, 2).expect("2 is a valid radix") })
    }

    pub fn has_key(&self, key: &[u8]) -> bool {
        self.key == key
    }

    pub fn apply(&self, direction: Direction, id: i64) -> Result<i64> {
        let id = non_negative(id)?;
        let digits: Vec<u16> = (0..63).rev().map(|place| (id >> place & 1) as u16).collect();
        let digits = FlexibleNumeralString::from(digits);
        let permuted = match direction {
            Direction::Encrypt => self.ff1.encrypt(&[], &digits),
            Direction::Decrypt => self.ff1.decrypt(&[], &digits),
        };
        let digits = Vec::<u16>::from(permuted.expect("63 binary digits are valid for FF1"));
        Ok(digits.iter().fold(0, |id, digit| id << 1 | i64::from(*digit)))
    }
}
