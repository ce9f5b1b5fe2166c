//! Feeds a layout and, after a `|`, a text to everything that parses. See CONTRIBUTING.md.
#![no_main]

use snowflake_id_core::codec::{self, Batch};
use snowflake_id_core::layout::Layout;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = data.splitn(2, |byte| *byte == b'|');
    let (spec, rest) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let layout = Layout::parse(spec)
        .or(Layout::from_bytes(spec))
        .unwrap_or(snowflake_id_core::layout::presets::TWITTER);
    assert_eq!(Layout::parse(layout.to_string().as_bytes()), Ok(layout));

    let text = String::from_utf8_lossy(rest);
    let number = rest.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
    let batch = Batch::new(&layout, 8 * 3_600_000_000);
    let ids = [
        Ok(number),
        codec::from_base62(&text),
        codec::from_base32(&text),
        codec::from_objectid(&text, &layout),
        batch.as_ref().map_err(Clone::clone).and_then(|batch| batch.decode(&text)),
        layout.make(number.into(), 0, 0),
        Ok(layout.min_id(number.into())),
        Ok(layout.max_id(number.into())),
    ];
    for id in ids.into_iter().flatten() {
        let _ = layout.decode(id);
        if let Ok(uuid) = codec::to_uuid(id, &layout) {
            assert_eq!(codec::from_uuid(uuid, &layout), Ok(id));
        }
        if let Ok(batch) = &batch
            && let Ok(text) = batch.encode(id, 1, 1)
        {
            assert_eq!(batch.decode(&text), Ok(id));
        }
    }
    let _ = snowflake_id_core::node::parse_subnet(&text);
    let _ = snowflake_id_core::record::unseal::<4>("", rest);
});
