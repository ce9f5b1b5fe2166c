//! Following a table: the watermark, `snowflake_poll` and `snowflake_touch`.

#[allow(unsafe_code)]
pub mod raw;
mod reader;
pub mod watermark;
