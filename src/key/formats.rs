//! Other ID formats, and encrypted IDs. Text comes in as bytes, which may be in any encoding.

use pgrx::Uuid;
use pgrx::prelude::*;

use super::raw::layout::SqlLayout;
use crate::errors::OrRaise;
use crate::pg::local::Local;
use snowflake_id_core::codec::cipher::{Cipher, Direction};
use snowflake_id_core::codec::{self, Batch};

/// The last key's schedule, kept for the next row.
static CIPHER: Local<Option<Cipher>> = Local::new(None);

#[pg_extern(sql = false)]
fn snowflake_to_base62(id: i64) -> String {
    codec::to_base62(id).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_from_base62(value: &[u8]) -> i64 {
    codec::from_base62(&String::from_utf8_lossy(value)).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_to_base32(id: i64) -> String {
    codec::to_base32(id).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_from_base32(value: &[u8]) -> i64 {
    codec::from_base32(&String::from_utf8_lossy(value)).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_to_uuid(id: i64, layout: SqlLayout) -> Uuid {
    Uuid::from_bytes(codec::to_uuid(id, &layout).or_raise().to_be_bytes())
}

#[pg_extern(sql = false)]
fn snowflake_from_uuid(value: Uuid, layout: SqlLayout) -> i64 {
    codec::from_uuid(u128::from_be_bytes(*value.as_bytes()), &layout).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_to_objectid(id: i64, layout: SqlLayout) -> String {
    codec::to_objectid(id, &layout).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_from_objectid(value: &[u8], layout: SqlLayout) -> i64 {
    codec::from_objectid(&String::from_utf8_lossy(value), &layout).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_to_batch_id(
    id: i64,
    tenant_id: i32,
    module: i32,
    utc_offset: Interval,
    layout: SqlLayout,
) -> String {
    Batch::new(&layout, utc_offset.as_micros()).or_raise().encode(id, tenant_id, module).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_from_batch_id(value: &[u8], utc_offset: Interval, layout: SqlLayout) -> i64 {
    let batch = Batch::new(&layout, utc_offset.as_micros()).or_raise();
    batch.decode(&String::from_utf8_lossy(value)).or_raise()
}

#[pg_extern(sql = false)]
fn snowflake_encrypt(id: i64, key: &[u8]) -> i64 {
    permute(Direction::Encrypt, id, key)
}

#[pg_extern(sql = false)]
fn snowflake_decrypt(id: i64, key: &[u8]) -> i64 {
    permute(Direction::Decrypt, id, key)
}

fn permute(direction: Direction, id: i64, key: &[u8]) -> i64 {
    let mut cipher = CIPHER.borrow_mut();
    cipher.take_if(|cipher| !cipher.has_key(key));
    cipher.get_or_insert_with(|| Cipher::new(key).or_raise()).apply(direction, id).or_raise()
}
