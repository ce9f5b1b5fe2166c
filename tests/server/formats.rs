//! The formats through SQL, and against outside readers. Their properties are in core/tests.

use harness::*;

const ID: i64 = 1541815603606036480;
const KEY: &str = "'\\x2b7e151628aed2a6abf7158809cf4f3cef4359d8d580aa4f7f036d6f04fc6a94'";

#[test]
fn each_format_goes_there_and_back() {
    let server = Server::new("timezone = 'America/Adak'");
    let mut db = server.connect();
    for (format, arguments, text) in [
        ("base62", "", "1ptWyK4WgZU"),
        ("base32", "", "1ASD13XH1F800"),
        ("uuid", "", "0181ab11-8149-7000-9565-a11f6217a000"),
        ("objectid", "", "62bb274c1565a11f6217a000"),
        ("batch_id", ", 42, 7", "2022062816074010500042071548288"),
    ] {
        db.expect(&format!("SELECT snowflake_to_{format}({ID}{arguments})"), text);
        let pasted = if format == "uuid" { text.into() } else { format!(" {text}\t\n") };
        db.expect(&format!("SELECT snowflake_from_{format}('{pasted}')"), &ID.to_string());
        db.fails(&format!("SELECT snowflake_to_{format}(-1{arguments})"), "22003", "negative");
    }
    db.expect(
        &format!("SELECT snowflake_to_batch_id({ID}, 1, 2, '8 hours')"),
        "2022062900074010500001021548288",
    );
    db.expect(
        "SELECT snowflake_from_batch_id('2022062900074010500001021548288', '8 hours')",
        &ID.to_string(),
    );
    for (call, id) in [
        ("base62('BDKpYLONVK')", 151819733950271234),
        ("base62('z')", 61),
        ("base62('1ptW yK4W gZU')", ID),
        ("base32('iasd-l3xh-1f8oO')", ID),
        ("base32('1ASD 13XH 1F800')", ID),
        ("base32('1ASD\u{2013}13XH\u{a0}1F800')", ID),
        ("base32('10')", 32),
        ("objectid('ObjectId(\"62bb274c1565a11f6217a000\")')", ID),
        ("batch_id('20220628-160740105-00042-07 1548288')", ID),
    ] {
        db.expect(&format!("SELECT snowflake_from_{call}"), &id.to_string());
    }
}

#[test]
fn bad_values_are_errors_with_a_hint() {
    let server = Server::new("");
    let mut db = server.connect();
    for (call, state, words) in [
        ("from_base62('zzzzzzzzzzz')", "22003", "out of range for bigint"),
        ("from_base62('1ptWyK4WgZ_')", "22P02", "11 characters"),
        ("from_base62('')", "22P02", "11 characters"),
        ("from_base32('8000000000000')", "22003", "out of range for bigint"),
        ("from_base32('1ASD13XH1F80U')", "22P02", "other than U"),
        ("from_uuid(gen_random_uuid())", "22P02", "not made from an ID"),
        ("from_uuid(snowflake_to_uuid(1), 'discord')", "22P02", "\"discord\""),
        ("from_objectid('507f1f77bcf86cd799439011')", "22P02", "not made from an ID"),
        ("to_objectid(9223372036854775807, 'sonyflake')", "22003", "does not fit an ObjectId"),
        ("from_batch_id('2022023016074010500042071548288')", "22P02", "not made from an ID"),
        ("from_batch_id('2022062816074010500042079999999')", "22P02", "not made from an ID"),
        ("to_batch_id(1, 100000, 0)", "22003", "tenant_id 100000"),
        ("to_batch_id(1, 0, -1)", "22003", "module -1"),
        ("to_batch_id(1, 0, 0, '1 month')", "22023", "less than a day"),
        ("to_batch_id(1, 0, 0, '8')", "22023", "utc_offset of 8 seconds"),
        ("to_batch_id(1, 0, 0, '+0900')", "22023", "such as '+09:00'"),
        ("to_batch_id(1, 0, 0, '-0300')", "22023", "such as '-03:00'"),
        ("to_batch_id(1, 0, 0, '+0530')", "22023", "such as '+05:30'"),
        ("to_batch_id(1, 0, 0, '480')", "22023", "such as '+08:00'"),
        ("from_batch_id('2022062901074010500042071548288', '+0900')", "22023", "such as '+09:00'"),
        ("from_base62('01ptWyK4WgZU')", "22P02", "up to 11 characters"),
        ("from_base32('-1')", "22P02", "up to 13 digits"),
        ("from_base32(' ')", "22P02", "up to 13 digits"),
        ("to_batch_id(1, 0, 0, layout => 'sonyflake')", "22023", "24 bits below the time"),
        ("encrypt(1, 'short')", "22023", "key has 5 bytes"),
        ("decrypt(-1, sha256(''))", "22003", "negative"),
    ] {
        assert!(db.fails(&format!("SELECT snowflake_{call}"), state, words).hint().is_some());
    }
}

#[test]
fn outside_readers_agree() {
    let server = Server::new("");
    let mut db = server.connect();
    let id = db.nextval();
    let millis =
        db.int(&format!("SELECT (extract(epoch FROM snowflake_timestamp({id})) * 1000)::bigint"));

    let object_id =
        bson::oid::ObjectId::parse_str(db.run(&format!("SELECT snowflake_to_objectid({id})")));
    assert_eq!(object_id.unwrap().timestamp().timestamp_millis(), millis / 1000 * 1000);

    let text = db.run(&format!("SELECT snowflake_to_uuid({id})"));
    let uuid = uuid::Uuid::parse_str(&text).unwrap();
    assert_eq!((uuid.get_version_num(), uuid.get_variant()), (7, uuid::Variant::RFC4122));
    assert_eq!(
        uuid.get_timestamp().unwrap().to_unix(),
        (millis as u64 / 1000, (millis % 1000) as u32 * 1_000_000)
    );
    // PostgreSQL reads version 7 from 18 on.
    if db.int("SHOW server_version_num") >= 180000 {
        db.holds(&format!("uuid_extract_version('{text}') = 7 AND uuid_extract_timestamp('{text}') = snowflake_timestamp({id})"));
    }
}

#[test]
fn encryption_is_ff1() {
    let server = Server::new("");
    let mut db = server.connect();
    // From Bouncy Castle's FPEFF1Engine: AES-256, radix 2, 63 digits, no tweak.
    for (id, hidden) in [
        (0i64, 4324959997293592711i64),
        (1i64, 4694632794459499269i64),
        (1541815603606036480i64, 9022893241479777571i64),
        (9223372036854775807i64, 2900474083761485816i64),
    ] {
        db.expect(
            &format!("SELECT snowflake_encrypt({id}, {KEY}), snowflake_decrypt({hidden}, {KEY})"),
            &format!("{hidden}|{id}"),
        );
    }
    // The key changes from row to row.
    db.expect(
        "SELECT count(DISTINCT hidden), bool_and(hidden >= 0 AND snowflake_decrypt(hidden, key) = n / 3)
         FROM generate_series(0, 299) AS n, sha256(int4send(n % 3)) AS key, snowflake_encrypt(n / 3, key) AS hidden",
        "300|t",
    );
}

#[test]
fn a_prefixed_id_is_looked_up_by_the_key() {
    let server = Server::new("");
    server.psql("postgres", &manual::example("docs/guides/formats.md", "sql"));
    let mut db = server.connect();
    let plan = db.run(
        "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;
         PREPARE find AS SELECT * FROM orders WHERE id = order_id($1);
         EXPLAIN EXECUTE find('ord_1ptWyK4WgZU')",
    );
    assert!(plan.contains("Index Cond: (id = "), "{plan}");
    for other in ["usr_1ptWyK4WgZU", "ord_1ptWyK4WgZ", "1ptWyK4WgZU", ""] {
        db.expect(&format!("EXECUTE find('{other}')"), "");
    }
}
