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
        "time=41 datacenter=5 node=5 sequence=12 epoch=+1288834974657",
        &format!("{fields} epoch=1_288_834_974_657L"),
        &format!("{fields} epoch=1288834974657n"),
        &format!("{fields} epoch=2010-11-04T09:42:54.657+08:00[Asia/Shanghai]"),
        &format!("{fields} epoch=2010-11-04 09:42:54.657+08"),
        &format!("{fields} epoch=2010-11-03 20:42:54.657 -05:00"),
        &format!("{fields} epoch=2010-11-04 01:42:54.657 UTC"),
        &format!("{fields} epoch=1288834974657ms"),
        &format!("{fields} epoch=1,288,834,974,657 milliseconds"),
        &format!("{fields} epoch=2010-11-04 01:42:54.657 +0000 UTC"),
        &format!("{fields} epoch=2010-11-04 09:42:54.657 +0800 CST"),
        &format!("{fields} epoch=2010-11-03 22:42:54.657 -0300 -03"),
        &format!("{fields} epoch='2010/11/4 1:42:54.657 GMT'"),
        "time: 41, datacenter: 5, worker : 5, sequence:12, epoch: 2010-11-04T09:42:54.657+08:00",
        "time: 41 bits\ndatacenter: 5 bits\nworker: 5bit\nsequence: 12\nepoch: 1288834974657",
        r#"{"time": 41, "datacenter": 5, "worker": 5, "sequence": 12, "epoch": "2010-11-04T01:42:54.657Z"}"#,
        "time => 41, datacenter => 5, worker := 5, sequence => 12, epoch => 1288834974657",
        "Hutool",
        "MyBatis-Plus",
        "'twitter'",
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
        ("time=41 worker=5 node=5 sequence=12 epoch=0", "node is another name for it"),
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

fn epoch(text: &str) -> Result<i64, String> {
    let layout = Layout::parse(format!("time=41 sequence=12 epoch={text}").as_bytes());
    layout.map(|layout| layout.parts().epoch).map_err(|error| error.message)
}

#[test]
fn other_generators_are_known_by_name() {
    assert_eq!(parse("pg_snowid"), parse("snowid"));
    assert_eq!(parse("Leaf"), parse("time=41 worker=10 sequence=12 epoch=1288834974657"));
}

#[test]
fn an_epoch_is_read_as_people_and_programs_print_it() {
    for text in [
        "2020-1-2",
        "2020/01/02",
        "2020.1.2",
        "2020-1-2 UTC",
        "2020-1-2T8:00+08",
        "2 January 2020",
        "Jan 2, 2020",
        "Thu, 02 Jan 2020 00:00:00 GMT",
        "Thu Jan 02 2020 08:00:00 GMT+0800 (China Standard Time)",
        "Thu Jan 02 00:00:00 UTC 2020",
        "1577923200s",
        "1_577_923_200 seconds",
    ] {
        assert_eq!(epoch(text), Ok(1_577_923_200_000), "{text}");
    }
    for text in
        ["2020-1-123", "2020-2-30", "2020-01-02 08:00 +0800 UTC", "2020-01-02 08:00 +0000 PM"]
    {
        assert!(epoch(text).unwrap_err().contains("neither"), "{text}");
    }
}

#[test]
fn an_epoch_with_two_readings_is_refused_by_name() {
    for (texts, words) in [
        (&["946684800", "+1704067200", "1,704,067,200", "-2208988800"][..], "may be seconds"),
        (&["31122024", "12312024", "1012024", "202401", "240101", "202401010000"], "may be a date"),
        (
            &["2024,1,1", "2024 01 01", "1,1,2024", "20240101 0000", "01012024000000"],
            "may be a date",
        ),
        (&["1_704_067_200L"], "may be seconds"),
        (&["2024_01_01", "20240101L"], "may be a date"),
        (&["+2024", "2,024"], "may be a year"),
        (&["2024-01-01[Asia/Shanghai]", "2024-01-01 [America/Toronto]"], "names a time zone"),
        (&["2024-01-01 00:00 UTC+8", "2024-1-1 00:00 GMT-05:00"], "east or west"),
        (&["2024-1-1 8:00", "1 Jan 2024 08:00"], "has no UTC offset"),
        (&["2024-01-01T00:00[Asia/Shanghai]"], "names a time zone"),
    ] {
        for text in texts {
            let message = epoch(text).expect_err(text);
            assert!(message.contains(words), "{text}: {message}");
        }
    }
    for plain in [0, 1, 1000, -28_800_000, 86_400_000, 315_532_800_000, 946_684_800_000] {
        assert_eq!(epoch(&plain.to_string()), Ok(plain));
    }
    assert_eq!(epoch("2024-01-01[UTC]"), Ok(1_704_067_200_000));
}

#[test]
fn no_way_of_writing_a_time_is_read_as_another_time() {
    let forms = "%s +%s %Y %Y%m %Y%m%d %d%m%Y %m%d%Y %-d%m%Y %y%m%d %d%m%y %Y%m%d%H %Y%m%d%H%M \
                 %Y%m%d%H%M%S %y%m%d%H%M%S %d%m%Y%H%M %m%d%Y%H%M%S %Y,%-m,%-d %-d,%-m,%Y %Y,%m,%d,%H,%M";
    cases(2000, |rng| {
        let time = jiff::Timestamp::from_second(rng.i64(315_532_800..4_102_444_800)).unwrap();
        for form in forms.split(' ') {
            let text = time.strftime(form).to_string();
            assert!(epoch(&text).is_err(), "{text} was read as {:?}", epoch(&text));
        }
        // From September 2001, milliseconds have 13 digits, and no other reading.
        let millis = rng.i64(1_000_000_000_000..7_000_000_000_000);
        assert_eq!(epoch(&millis.to_string()), Ok(millis));
    });
}

#[test]
fn a_spec_that_has_since_got_a_name_still_parses() {
    for (printed, name) in [
        ("time=41 worker=10 sequence=12 unit=1ms epoch=1970-01-01T00:00:00Z", "clickhouse"),
        ("time=42 worker=10 sequence=12 unit=1ms epoch=2020-01-01T00:00:00Z", "tsid"),
        ("time=39 sequence=8 worker=16 unit=10ms epoch=2025-01-01T00:00:00Z", "sonyflake2"),
    ] {
        assert_eq!(parse(printed).to_string(), name);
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
