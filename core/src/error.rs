//! Errors, each with a cause and a hint.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, as far as a program needs to tell errors apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    OutOfRange,
    BadText,
    BadArgument,
    Exhausted,
    /// The server is not configured to generate, or its clock can't be trusted.
    Refused,
    ReadOnly,
    Parallel,
    NotPermitted,
    DiskFull,
    Io,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: String,
}

impl Kind {
    #[cold]
    pub fn error(self, message: impl Into<String>, hint: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), hint: hint.into() }
    }
}

/// A user's text as a message shows it: short, and ASCII, which suits every server encoding.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        let head: String = chars.by_ref().take(80).flat_map(char::escape_default).collect();
        write!(f, "\"{head}{}\"", if chars.next().is_some() { "..." } else { "" })
    }
}
