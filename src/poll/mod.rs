//! Following a table: the watermark, `snowflake_poll` and `snowflake_touch`.

pub mod alarm;
mod answers;
#[allow(unsafe_code)]
pub mod raw;
mod reader;
mod touch;
pub mod watermark;
