//! The one mapping from errors to SQLSTATE, message and hint.

use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, PgSqlErrorCode as Code};

use crate::pg::server;
use snowflake_id_core::error::{Error, Kind, Result};

pub trait OrRaise<T> {
    /// The value, or else an SQL error.
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T> {
    #[inline]
    fn or_raise(self) -> T {
        self.unwrap_or_else(|error| raise(error))
    }
}

#[cold]
pub fn raise(error: Error) -> ! {
    let code = match error.kind {
        Kind::OutOfRange => Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
        Kind::BadText => Code::ERRCODE_INVALID_TEXT_REPRESENTATION,
        Kind::BadArgument => Code::ERRCODE_INVALID_PARAMETER_VALUE,
        Kind::Exhausted => Code::ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED,
        Kind::Refused => Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        Kind::ReadOnly => Code::ERRCODE_READ_ONLY_SQL_TRANSACTION,
        Kind::Parallel => Code::ERRCODE_INVALID_TRANSACTION_STATE,
        Kind::NotPermitted => Code::ERRCODE_INSUFFICIENT_PRIVILEGE,
        Kind::DiskFull => Code::ERRCODE_DISK_FULL,
        Kind::Io => Code::ERRCODE_IO_ERROR,
    };
    report(code, error.message, error.hint).report(PgLogLevel::ERROR);
    unreachable!("an ERROR does not return")
}

/// Tells the client and the log.
pub fn warn(message: String, hint: &str) {
    server::tell(PgLogLevel::WARNING, report(Code::ERRCODE_WARNING, message, hint.into()));
}

/// Tells the log alone.
pub fn log(message: String, hint: &str) {
    server::tell(PgLogLevel::LOG_SERVER_ONLY, report(Code::ERRCODE_WARNING, message, hint.into()));
}

fn report(code: Code, message: String, hint: String) -> ErrorReport {
    ErrorReport::new(code, message, "snowflake_id").set_hint(hint)
}

/// A row of `snowflake_health()`. Its code is listed in the runbook, and never changes.
pub struct Finding {
    pub code: &'static str,
    pub severity: &'static str,
    pub problem: String,
    pub hint: String,
}

impl Finding {
    pub fn error(code: &'static str, problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, severity: "error", problem: problem.into(), hint: hint.into() }
    }

    pub fn warning(
        code: &'static str,
        problem: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { severity: "warning", ..Self::error(code, problem, hint) }
    }

    pub fn notice(code: &'static str, problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { severity: "notice", ..Self::error(code, problem, hint) }
    }

    /// The finding for an error that calls of the generator meet.
    pub fn refusal(code: &'static str, error: Error) -> Self {
        Self::error(code, error.message, error.hint)
    }
}
