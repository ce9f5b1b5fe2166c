//! Checks the registry's connection string.

use snowflake_id_core::error::{Kind, Result};

use crate::pg::libpq;

/// A claim's file holds the string.
const MAX_BYTES: usize = 32_768;

/// A connection string that is well-formed and holds no secret.
pub struct Conninfo<'a>(pub &'a str);

impl<'a> Conninfo<'a> {
    /// This loads libpq. The errors never repeat the string, in case it holds a password.
    pub fn parse(text: &'a str) -> Result<Self> {
        let refuse = |fault: &str, hint| {
            Err(Kind::BadArgument.error(format!("snowflake_id.registry {fault}"), hint))
        };
        if text.len() > MAX_BYTES {
            let fault = format!("has {} bytes, and the limit is {MAX_BYTES}", text.len());
            return refuse(&fault, "It can name a service instead.");
        }
        let Some(settings) = libpq::parse(text) else {
            let hint = "It must look like 'host=registry dbname=ids user=claimer'.";
            return refuse("is not a connection string", hint);
        };
        match settings.iter().find(|s| s.secret || s.keyword.starts_with("scram_")) {
            None => Ok(Self(text)),
            Some(setting) => refuse(
                &format!("holds a {}, which any role could read", setting.keyword),
                "It must name a passfile or a service instead.",
            ),
        }
    }
}
