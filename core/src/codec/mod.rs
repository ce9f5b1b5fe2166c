//! Lossless conversions of non-negative IDs. All but the cipher sort as the IDs do.

mod batch;
pub mod cipher;
mod common;
mod text;
mod uuid;

pub use batch::Batch;
pub use text::{from_base32, from_base62, to_base32, to_base62};
pub use uuid::{from_objectid, from_uuid, to_objectid, to_uuid};
