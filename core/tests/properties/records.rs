use snowflake_id_core::record::{seal, unseal};

/// A horizon file of format 1, which every later version must read. Its checksum is zlib's.
const STORED: &[u8] =
    b"SFID\x01\x00\x00\x00\xe8\x53\x5c\x18\xa3\x01\x00\x00\x00\x50\x5c\x18\xa3\x01\x00\x00\
    \x00\x68\xe5\xcf\x8b\x01\x00\x00\x67\x45\x23\x01\x00\x00\x00\x00\x6a\x6a\xdf\x0d";
const FIELDS: [i64; 4] = [1_800_000_001_000, 1_800_000_000_000, 1_700_000_000_000, 0x0123_4567];

#[test]
fn format_1_is_read_and_written() {
    assert_eq!(unseal("", STORED), Ok(Some((FIELDS, &[][..]))));
    assert_eq!(seal(&FIELDS, &[]), STORED);
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    for bit in 0..STORED.len() * 8 {
        let mut bytes = STORED.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(unseal::<4>("", &bytes), Ok(None));
        assert_eq!(unseal::<4>("", &STORED[..bit / 8]), Ok(None));
    }
}

#[test]
fn a_later_format_is_refused() {
    let mut bytes = STORED[..STORED.len() - 4].to_vec();
    bytes[4] = 2;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    assert!(unseal::<4>("f", &bytes).unwrap_err().message.contains("has format 2"));
}
