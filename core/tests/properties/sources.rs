use snowflake_id_core::node::{Source, parse_subnet};

/// Each with the fingerprint that version 0.1.0 computes for it.
fn samples() -> [(Source, u64); 6] {
    let registry = |reuse| Source::Registry { conninfo: "host=a, b dbname=ids".into(), reuse };
    [
        (Source::Unset, 0xbd60acb658c79e45),
        (Source::Settings(7), 0xf3eb8446caae9667),
        (Source::Address(parse_subnet("10.0.4.0/22").unwrap()), 0x657450a209b2aad1),
        (Source::Address(parse_subnet("fd00::1:0/118").unwrap()), 0xe49856f2f3c1cd8f),
        (registry(true), 0xdcff4fbdb327a643),
        (registry(false), 0xb544b88c870756b3),
    ]
}

#[test]
fn a_source_reads_back_and_keeps_its_fingerprint() {
    for (source, fingerprint) in samples() {
        assert_eq!(source.fingerprint(), fingerprint, "{source}");
        assert_eq!(Source::parse(&source.to_string()), Some(source));
    }
}
