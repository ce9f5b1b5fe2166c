use crate::{any_id, any_layout, cases, mangle};
use snowflake_id_core::layout::presets::{PRESETS, TWITTER};
use snowflake_id_core::layout::{Layout, mask};

fn parse(text: &str) -> Layout {
    Layout::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{text}: {error:?}"))
}

#[test]
fn a_layout_reads_back_from_its_text() {
    for (name, layout) in PRESETS {
        assert_eq!(
            (parse(name), parse(&layout.spec()), layout.to_string()),
            (layout, layout, name.into())
        );
    }
    cases(5000, |rng| {
        let layout = any_layout(rng);
        assert_eq!(parse(&layout.to_string()), layout);
    });
}

#[test]
fn specs_are_read_as_people_write_them() {
    let fields = "time=41 datacenter=5 worker=5 sequence=12";
    for text in [
        " Twitter\r\n",
        "TIME = 41, Datacenter= 5,worker =5,\r\n\tsequence=12, unit = 1 ms, epoch=1,288,834,974,657,",
        &format!("epoch=2010-11-04T01:42:54.657Z unit=1MS {fields}"),
        &format!("{fields} epoch=2010-11-04 09:42:54.657+08"),
        &format!("{fields} epoch=2010-11-03 20:42:54.657 -05:00"),
        &format!("{fields} epoch=2010-11-04 01:42:54.657 UTC"),
    ] {
        assert_eq!(parse(text), TWITTER, "{text}");
    }
    let layout = parse("time=40 sequence=8 unit=0.5s epoch=2024-01-01 UTC").parts();
    assert_eq!((layout.unit, layout.epoch), (500, 1_704_067_200_000));
}

#[test]
fn a_bad_spec_names_the_part_at_fault() {
    for (text, words) in [
        ("", "no preset is named \"\""),
        ("twiter", "\"twiter\""),
        ("twitter epoch=0", "\"twitter\" is not a key=value pair"),
        ("time=41 sequence=12", "epoch is missing"),
        ("time=41 epoch=0", "sequence is missing"),
        ("time=41 time=40", "\"time\" is given twice"),
        ("time=4x sequence=12 epoch=0", "time has width \"4x\""),
        ("time=0 sequence=12 epoch=0", "time has no bits"),
        ("sequence=12 time=41 epoch=0", "sequence comes before time"),
        ("time=41 worker=5 sequence=12 datacenter=5 epoch=0", "between datacenter and worker"),
        ("time=41 sequence=21 epoch=0", "sequence has 21 bits"),
        ("time=9 datacenter=200 worker=200 sequence=1 epoch=0", "have 400 bits"),
        ("time=43 worker=10 sequence=12 epoch=0", "total 65 bits"),
        ("time=41 sequence=12 unit=2s epoch=0", "unit is 2000 ms"),
        ("time=41 sequence=12 unit=10 epoch=0", "unit is \"10\""),
        ("time=41 sequence=12 unit=1.5ms epoch=0", "unit is \"1.5ms\""),
        ("time=41 sequence=12 epoch=1704067200", "may be seconds or milliseconds"),
        ("time=41; sequence=12; epoch=2020", "may be a year or milliseconds"),
        ("time=41 sequence=12 epoch=9999-12-31", "is after 2199"),
        ("time=41 sequence=12 epoch=20240101", "may be a date or milliseconds"),
        ("time=41 sequence=12 epoch=2024-01-01T08:00", "has no UTC offset"),
        ("time=41 sequence=12 epoch=2024-01-01 08", "neither Unix milliseconds nor ISO 8601"),
        ("time=41 sequence=12 epoch=01/02/2024", "neither Unix milliseconds nor ISO 8601"),
        ("time=41 sequence=12 epoch=2024-01-01T00:00:00.0001Z", "not a whole millisecond"),
        ("time=41 sequence=12 epoch=2200-01-01", "epoch is 2200-01-01"),
    ] {
        let message = Layout::parse(text.as_bytes()).expect_err(text).message;
        assert!(message.contains(words), "{text}: {message}");
    }
}

#[test]
fn no_text_or_bytes_reach_a_panic() {
    cases(30_000, |rng| {
        let text = any_layout(rng).spec();
        match Layout::parse(mangle(rng, &text).as_bytes()) {
            Ok(layout) => assert_eq!(parse(&layout.spec()), layout),
            Err(error) => assert!(error.message.is_ascii() && !error.message.contains('\0')),
        }
        let bytes: Vec<u8> = (0..rng.usize(15..18)).map(|_| rng.u8(..) >> rng.u8(..8)).collect();
        if let Ok(layout) = Layout::from_bytes(&bytes) {
            assert_eq!(parse(&layout.spec()), layout);
        }
    });
}

#[test]
fn make_undoes_decode_and_bounds_enclose_the_tick() {
    cases(50_000, |rng| {
        let layout = any_layout(rng);
        let id = any_id(rng) & mask(layout.bits()) as i64;
        let Ok(fields) = layout.decode(id) else {
            return assert!(layout.expires_at().is_none());
        };
        let start = fields.time.micros();
        let inside = start + rng.i128(0..i128::from(layout.parts().unit) * 1000);
        assert_eq!(layout.make(inside, fields.node.into(), fields.sequence.into()), Ok(id));
        let low = mask(layout.low_bits()) as i64;
        assert_eq!((layout.min_id(start), layout.max_id(inside)), (id & !low, id | low));
        assert!(layout.max_id(start - 1) < id && (layout.min_id(start + 1) > id || id == i64::MAX));
    });
}
