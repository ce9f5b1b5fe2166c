use std::fmt::Debug;

use crate::{any_id, any_layout, cases, mangle};
use snowflake_id_core::codec::cipher::{Cipher, Direction};
use snowflake_id_core::codec::*;
use snowflake_id_core::error::Result;
use snowflake_id_core::layout::{Layout, mask};

/// Asserts that IDs come back, and keep their order. Most must be accepted at all.
fn lossless<T: Ord + Debug>(
    to: impl Fn(i64, &Layout) -> Result<T>,
    from: impl Fn(&T, &Layout) -> Result<i64>,
) {
    let accepted = std::cell::Cell::new(0);
    cases(10_000, |rng| {
        let layout = any_layout(rng);
        let a = any_id(rng) & mask(layout.bits()) as i64;
        let b = (a ^ 1 << rng.u8(..63)) & mask(layout.bits()) as i64;
        if let (Ok(x), Ok(y)) = (to(a, &layout), to(b, &layout)) {
            assert_eq!((from(&x, &layout), x.cmp(&y)), (Ok(a), a.cmp(&b)), "{x:?}");
            accepted.set(accepted.get() + 1);
        }
    });
    assert!(accepted.get() > 2000, "{}", accepted.get());
}

#[test]
fn every_format_is_lossless_and_keeps_order() {
    const OFFSET: i128 = -19_800_000_000;
    lossless(|id, _| to_base62(id), |text, _| from_base62(text));
    lossless(|id, _| to_base32(id), |text, _| from_base32(&text.to_lowercase()));
    lossless(to_uuid, |uuid, layout| from_uuid(*uuid, layout));
    lossless(to_objectid, |text, layout| from_objectid(&text.to_uppercase(), layout));
    lossless(
        |id, layout| Batch::new(layout, OFFSET)?.encode(id, 99_999, 7),
        |text, layout| Batch::new(layout, OFFSET)?.decode(text),
    );
    assert_eq!(from_base62(&to_base62(i64::MAX).unwrap()), Ok(i64::MAX));
    assert_eq!(to_base32(i64::MAX).unwrap(), "7ZZZZZZZZZZZZ");
}

/// A text's letters and digits, without what may lie between them.
fn digits(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect()
}

#[test]
fn only_what_a_format_makes_is_read() {
    cases(30_000, |rng| {
        let (id, layout) = (any_id(rng), any_layout(rng));
        let text = mangle(rng, &to_base62(id).unwrap());
        let padded = format!("{:0>11}", text.split_whitespace().collect::<String>());
        assert!(from_base62(&text).ok().is_none_or(|id| to_base62(id).unwrap() == padded));
        let text = mangle(rng, &to_base32(id).unwrap());
        assert!(from_base32(&text).ok().is_none_or(|id| id >= 0));
        let text = mangle(rng, &to_objectid(id, &layout).unwrap_or_default());
        let read = from_objectid(&text, &layout).ok();
        assert!(read.is_none_or(|id| to_objectid(id, &layout).unwrap() == digits(&text)));
        assert!(from_uuid(rng.u128(..), &layout).is_err());
        if let Ok(batch) = Batch::new(&layout, rng.i128(-1500..1500) * 60_000_000) {
            let text = mangle(rng, &batch.encode(id, 0, 0).unwrap_or_default());
            let read = batch.decode(&text).ok();
            assert!(
                read.is_none_or(|id| batch.encode(id, 0, 0).unwrap()[..17] == digits(&text)[..17])
            );
        }
    });
}

#[test]
fn decrypt_undoes_encrypt() {
    cases(200, |rng| {
        let cipher = Cipher::new(&[(); 32].map(|()| rng.u8(..))).unwrap();
        let id = any_id(rng);
        let hidden = cipher.apply(Direction::Encrypt, id).unwrap();
        assert!(hidden >= 0 && hidden != id);
        assert_eq!(cipher.apply(Direction::Decrypt, hidden), Ok(id));
    });
}

#[test]
fn the_cipher_agrees_with_the_librarys_own_arithmetic() {
    use fpe::ff1::{FF1, FlexibleNumeralString};
    cases(300, |rng| {
        let (key, id) = ([(); 32].map(|()| rng.u8(..)), any_id(rng));
        let digits: Vec<u16> = (0..63).rev().map(|place| (id >> place & 1) as u16).collect();
        let ff1 = FF1::<aes::Aes256>::new(&key, 2).unwrap();
        let hidden: Vec<u16> =
            ff1.encrypt(&[], &FlexibleNumeralString::from(digits)).unwrap().into();
        let expected = hidden.iter().fold(0, |id, digit| id << 1 | i64::from(*digit));
        assert_eq!(Cipher::new(&key).unwrap().apply(Direction::Encrypt, id), Ok(expected));
    });
}
