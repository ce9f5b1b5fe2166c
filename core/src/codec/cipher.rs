//! A keyed permutation of the non-negative IDs: FF1 with AES-256 over 63 binary digits.

use aes::Aes256;
use fpe::ff1::{FF1, NumeralString, Operations};

use super::common::non_negative;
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
        let digits = Bits { value: non_negative(id)?, count: 63 };
        let permuted = match direction {
            Direction::Encrypt => self.ff1.encrypt(&[], &digits),
            Direction::Decrypt => self.ff1.decrypt(&[], &digits),
        };
        Ok(permuted.expect("63 binary digits are valid for FF1").value as i64)
    }
}

/// Binary digits in a machine word, the most significant first. The library's own numeral strings
/// allocate big integers in every round, which takes most of a call's time.
#[derive(Clone, Copy)]
struct Bits {
    value: u64,
    count: usize,
}

impl Bits {
    /// `value` modulo 2^`count`.
    fn wrapped(value: u64, count: usize) -> Self {
        Self { value: value & ((1 << count) - 1), count }
    }
}

/// The low 64 bits of a big-endian number, which are all that a sum modulo 2^32 depends on.
fn low_word(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0, |word, byte| word << 8 | u64::from(byte))
}

impl NumeralString for Bits {
    type Ops = Self;

    fn is_valid(&self, radix: u32) -> bool {
        radix == 2
    }

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn split(&self) -> (Self, Self) {
        let low = self.count.div_ceil(2);
        (Self::wrapped(self.value >> low, self.count - low), Self::wrapped(self.value, low))
    }

    fn concat(high: Self, low: Self) -> Self {
        Self { value: high.value << low.count | low.value, count: high.count + low.count }
    }
}

impl Operations for Bits {
    /// The longer half has 32 digits.
    type Bytes = [u8; 4];

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn to_be_bytes(&self, _radix: u32, _length: usize) -> [u8; 4] {
        (self.value as u32).to_be_bytes()
    }

    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, count: usize) -> Self {
        Self::wrapped(self.value.wrapping_add(low_word(other)), count)
    }

    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, count: usize) -> Self {
        Self::wrapped(self.value.wrapping_sub(low_word(other)), count)
    }
}
