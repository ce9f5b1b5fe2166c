//! The server's own libpq, which is loaded when it is first needed. Nothing here waits.
//!
//! Linking to a libpq would slow down every connection, and could bring in another version than
//! the one that `postgres_fdw` and `dblink` were built for. Every server has the module
//! `libpqwalreceiver`, which is linked to the right one, so the functions are looked up through it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use once_cell::sync::OnceCell;
use pgrx::pg_sys;

// From libpq-fe.h. These have never changed.
const CONNECTION_BAD: c_int = 1;
const POLLING_READING: c_int = 1;
const POLLING_WRITING: c_int = 2;
const POLLING_OK: c_int = 3;
const FATAL_ERROR: c_int = 7;

#[repr(C)]
struct RawOption {
    keyword: *const c_char,
    environment: *const c_char,
    default: *const c_char,
    value: *const c_char,
    label: *const c_char,
    display: *const c_char,
    size: c_int,
}

type Conn = *mut c_void;
type Res = *mut c_void;
type Strings = *const *const c_char;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        fn load() -> Functions {
            // SAFETY: each function has this signature in libpq-fe.h.
            unsafe {
                Functions {$(
                    $name: std::mem::transmute::<
                        *mut c_void, unsafe extern "C" fn($($argument),*) $(-> $result)?
                    >(address(stringify!($name))),
                )*}
            }
        }
    };
}

functions! {
    PQconninfoParse(*const c_char, *mut *mut c_char) -> *mut RawOption;
    PQconninfo(Conn) -> *mut RawOption;
    PQconninfoFree(*mut RawOption);
    PQconnectStartParams(Strings, Strings, c_int) -> Conn;
    PQconnectPoll(Conn) -> c_int;
    PQstatus(Conn) -> c_int;
    PQsocket(Conn) -> c_int;
    PQhost(Conn) -> *const c_char;
    PQhostaddr(Conn) -> *const c_char;
    PQport(Conn) -> *const c_char;
    PQerrorMessage(Conn) -> *const c_char;
    PQfinish(Conn);
    PQsendQueryParams(Conn, *const c_char, c_int, *const u32, Strings, *const c_int, *const c_int, c_int) -> c_int;
    PQconsumeInput(Conn) -> c_int;
    PQisBusy(Conn) -> c_int;
    PQgetResult(Conn) -> Res;
    PQresultStatus(Res) -> c_int;
    PQntuples(Res) -> c_int;
    PQnfields(Res) -> c_int;
    PQgetvalue(Res, c_int, c_int) -> *const c_char;
    PQclear(Res);
}

fn address(name: &str) -> *mut c_void {
    let (module, name) = (c"$libdir/libpqwalreceiver", c_string(name));
    // SAFETY: both are C strings. The look-up includes the libraries that the module is linked to,
    // and raises an error rather than return null.
    unsafe { pg_sys::load_external_function(module.as_ptr(), name.as_ptr(), true, null_mut()) }
}

/// A failure to load is an SQL error, after which the next call tries again.
fn pq() -> &'static Functions {
    static FUNCTIONS: OnceCell<Functions> = OnceCell::new();
    FUNCTIONS.get_or_init(load)
}

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: it is not null here.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

/// A connection option that has a value.
pub struct Setting {
    pub keyword: String,
    pub value: String,
    pub secret: bool,
}

/// # Safety
/// `options` is null, or came from libpq. It is freed.
unsafe fn settings(options: *mut RawOption) -> Option<Vec<Setting>> {
    (!options.is_null()).then_some(())?;
    // SAFETY: the array ends at a null keyword.
    unsafe {
        let all = (0..).map(|i| &*options.add(i)).take_while(|option| !option.keyword.is_null());
        let read = |option: &RawOption| Setting {
            keyword: string(option.keyword),
            value: string(option.value),
            secret: string(option.display) == "*",
        };
        let settings = all.filter(|option| !option.value.is_null()).map(read).collect();
        (pq().PQconninfoFree)(options);
        Some(settings)
    }
}

/// The options that a connection string names, or `None` if it is malformed.
pub fn parse(conninfo: &str) -> Option<Vec<Setting>> {
    // SAFETY: the argument is a C string.
    unsafe { settings((pq().PQconninfoParse)(c_string(conninfo).as_ptr(), null_mut())) }
}

/// What a connection that is being made needs next.
pub enum Progress {
    Read,
    Write,
    Done,
    Failed,
}

/// What has arrived of a query's results.
pub enum Reply {
    /// Nothing yet. Wait until the socket can be read.
    Pending,
    /// The fields of a result's first row, or none if it has no rows.
    Row(Vec<String>),
    Error,
    /// There are no more results.
    End,
    /// The connection is lost.
    Broken,
}

/// Every call below passes `self.0`, which is valid until it is dropped, or else null, which libpq
/// takes for a failed connection. Strings outlive the calls that they are passed to.
pub struct Connection(Conn);

impl Connection {
    /// Starts to connect. `dbname` may be a connection string, which later options override.
    pub fn start(options: &[(&str, &str)]) -> Self {
        let (keys, values): (Vec<_>, Vec<_>) =
            options.iter().map(|(key, value)| (c_string(key), c_string(value))).unzip();
        let [keys, values] = [&keys, &values]
            .map(|all| all.iter().map(|text| text.as_ptr()).chain([null()]).collect::<Vec<_>>());
        // SAFETY: both arrays end in null.
        Self(unsafe { (pq().PQconnectStartParams)(keys.as_ptr(), values.as_ptr(), 1) })
    }

    pub fn first_step(&self) -> Progress {
        // SAFETY: see the type.
        match unsafe { (pq().PQstatus)(self.0) } {
            CONNECTION_BAD => Progress::Failed,
            _ => Progress::Write,
        }
    }

    pub fn next_step(&mut self) -> Progress {
        // SAFETY: see the type.
        match unsafe { (pq().PQconnectPoll)(self.0) } {
            POLLING_READING => Progress::Read,
            POLLING_WRITING => Progress::Write,
            POLLING_OK => Progress::Done,
            _ => Progress::Failed,
        }
    }

    /// The options in force, with those from a service file and the environment.
    pub fn settings(&self) -> Vec<Setting> {
        // SAFETY: see the type.
        unsafe { settings((pq().PQconninfo)(self.0)) }.unwrap_or_default()
    }

    /// The host, the address and the port that it is trying.
    pub fn target(&self) -> [String; 3] {
        // SAFETY: see the type.
        [pq().PQhost, pq().PQhostaddr, pq().PQport].map(|get| unsafe { string(get(self.0)) })
    }

    pub fn socket(&self) -> Option<c_int> {
        // SAFETY: see the type.
        Some(unsafe { (pq().PQsocket)(self.0) }).filter(|socket| *socket >= 0)
    }

    pub fn error(&self) -> String {
        // SAFETY: see the type.
        unsafe { string((pq().PQerrorMessage)(self.0)) }
    }

    /// Sends a statement, and tells whether that worked.
    pub fn send(&mut self, sql: &str, parameters: &[String]) -> bool {
        let parameters: Vec<CString> = parameters.iter().map(|text| c_string(text)).collect();
        let values: Vec<*const c_char> = parameters.iter().map(|value| value.as_ptr()).collect();
        let (sql, count, send) = (c_string(sql), values.len() as c_int, pq().PQsendQueryParams);
        // SAFETY: see the type. The array has `count` values.
        unsafe {
            send(self.0, sql.as_ptr(), count, null(), values.as_ptr(), null(), null(), 0) != 0
        }
    }

    pub fn receive(&mut self) -> Reply {
        let pq = pq();
        // SAFETY: see the type. A result is read within its bounds, and then freed.
        unsafe {
            if (pq.PQisBusy)(self.0) != 0 && (pq.PQconsumeInput)(self.0) == 0 {
                return Reply::Broken;
            }
            if (pq.PQisBusy)(self.0) != 0 {
                return Reply::Pending;
            }
            let result = (pq.PQgetResult)(self.0);
            if result.is_null() {
                return Reply::End;
            }
            let reply = if (pq.PQresultStatus)(result) == FATAL_ERROR {
                Reply::Error
            } else {
                let fields = if (pq.PQntuples)(result) > 0 { (pq.PQnfields)(result) } else { 0 };
                Reply::Row(
                    (0..fields).map(|field| string((pq.PQgetvalue)(result, 0, field))).collect(),
                )
            };
            (pq.PQclear)(result);
            reply
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: nothing uses the connection after this.
        unsafe { (pq().PQfinish)(self.0) };
    }
}
