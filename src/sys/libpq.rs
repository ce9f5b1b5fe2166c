//! A connection to the registry through libpq, with a deadline and cancellable waits.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use pq_sys::*;

use super::wait;
use snowflake_id_core::error::{Kind, Result};

/// For connecting and asking together, unless the string has a `connect_timeout`.
const TIMEOUT: Duration = Duration::from_secs(5);

/// A connection string that is well-formed and holds no secret.
pub struct Conninfo {
    text: CString,
    timeout: Duration,
}

impl Conninfo {
    /// The errors never repeat the string, in case it holds a password.
    pub fn parse(text: &str) -> Result<Self> {
        let text = CString::new(text).unwrap_or_default();
        let (mut secret, mut timeout) = (None, TIMEOUT);
        // SAFETY: the result is null, or an array that ends at a null keyword and is freed here.
        unsafe {
            let options = PQconninfoParse(text.as_ptr(), null_mut());
            if options.is_null() {
                return Err(Kind::BadArgument.error(
                    "snowflake_id.registry is not a connection string",
                    "It must look like 'host=registry dbname=ids user=claimer'.",
                ));
            }
            let all =
                (0..).map(|i| &*options.add(i)).take_while(|option| !option.keyword.is_null());
            for option in all.filter(|option| !option.val.is_null()) {
                let keyword = ascii(option.keyword);
                if ascii(option.dispchar) == "*" || keyword.starts_with("scram_") {
                    secret = Some(keyword);
                } else if let ("connect_timeout", Ok(seconds @ 1..)) =
                    (keyword.as_str(), ascii(option.val).parse::<u32>())
                {
                    timeout = Duration::from_secs(seconds.min(3600).into());
                }
            }
            PQconninfoFree(options);
        }
        match secret {
            None => Ok(Self { text, timeout }),
            Some(keyword) => Err(Kind::BadArgument.error(
                format!("snowflake_id.registry holds a {keyword}, which any role could read"),
                "It must name a passfile or a service instead.",
            )),
        }
    }
}

/// A C string on one line, in ASCII, which suits every server encoding.
unsafe fn ascii(text: *const c_char) -> String {
    // SAFETY: the caller passes a C string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace(|c: char| !c.is_ascii(), "?")
}

pub struct Connection {
    raw: *mut PGconn,
    timeout: Duration,
    started: Instant,
}

type Outcome<T> = std::result::Result<T, String>;

impl Connection {
    pub fn open(conninfo: &Conninfo) -> Outcome<Self> {
        let keys = [c"fallback_application_name".as_ptr(), c"dbname".as_ptr(), null()];
        let values = [c"snowflake_id".as_ptr(), conninfo.text.as_ptr(), null()];
        // SAFETY: both arrays end in null. libpq takes a null connection for a failed one.
        let raw = unsafe { PQconnectStartParams(keys.as_ptr(), values.as_ptr(), 1) };
        let connection = Self { raw, timeout: conninfo.timeout, started: Instant::now() };
        let mut state = PostgresPollingStatusType::PGRES_POLLING_WRITING;
        while state != PostgresPollingStatusType::PGRES_POLLING_OK {
            // SAFETY: the connection lives until it is dropped.
            if unsafe { PQstatus(raw) } == ConnStatusType::CONNECTION_BAD {
                return Err(connection.failure());
            }
            connection.wait(state == PostgresPollingStatusType::PGRES_POLLING_WRITING)?;
            // SAFETY: as above.
            state = unsafe { PQconnectPoll(raw) };
        }
        Ok(connection)
    }

    /// Runs a statement, and returns the fields of its first row, if it has one.
    pub fn query(&mut self, sql: &str, parameters: &[String]) -> Outcome<Vec<String>> {
        let c_string = |text: &str| CString::new(text).unwrap_or_default();
        let (sql, parameters) = (c_string(sql), parameters.iter().map(|p| c_string(p)));
        let parameters: Vec<CString> = parameters.collect();
        let values: Vec<*const c_char> = parameters.iter().map(|value| value.as_ptr()).collect();
        let (raw, count) = (self.raw, values.len() as i32);
        let mut outcome = Ok(Vec::new());
        // SAFETY: the strings outlive the calls, and each result is cleared before the next wait.
        unsafe {
            if PQsendQueryParams(
                raw,
                sql.as_ptr(),
                count,
                null(),
                values.as_ptr(),
                null(),
                null(),
                0,
            ) == 0
            {
                return Err(self.failure());
            }
            loop {
                while PQisBusy(raw) != 0 {
                    self.wait(false)?;
                    if PQconsumeInput(raw) == 0 {
                        return Err(self.failure());
                    }
                }
                let result = PQgetResult(raw);
                if result.is_null() {
                    return outcome;
                }
                if PQresultStatus(result) == ExecStatusType::PGRES_FATAL_ERROR {
                    outcome = Err(self.failure());
                } else if PQntuples(result) > 0 {
                    let fields = 0..PQnfields(result);
                    outcome = Ok(fields.map(|field| ascii(PQgetvalue(result, 0, field))).collect());
                }
                PQclear(result);
            }
        }
    }

    fn wait(&self, write: bool) -> Outcome<()> {
        // SAFETY: the connection lives until it is dropped.
        let socket = unsafe { PQsocket(self.raw) };
        if socket < 0 {
            return Err(self.failure());
        }
        while let Some(left) = self.timeout.checked_sub(self.started.elapsed()) {
            if wait::socket(socket, write, left.as_millis() as i64 + 1) {
                return Ok(());
            }
        }
        Err(format!("no answer within {} s", self.timeout.as_secs()))
    }

    fn failure(&self) -> String {
        // SAFETY: libpq always returns a C string.
        unsafe { ascii(PQerrorMessage(self.raw)) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: nothing uses the connection after this.
        unsafe { PQfinish(self.raw) };
    }
}
