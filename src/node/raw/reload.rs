//! Reloads of the configuration: whether there has been one, and what the postmaster then read.
//!
//! The postmaster reads the files and signals its children. A backend reads them for itself, but only
//! before its next statement, by when they may have been edited again. So a handler for that signal
//! touches a marker file, whose time tells any backend whether the files have changed since.

use std::ffi::{CStr, CString, c_int, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};

use pgrx::pg_sys::{self, TimestampTz};

use crate::pg::guc;

/// Base backups leave this folder out.
const MARKER: &CStr = c"pg_stat_tmp/snowflake_id.reload";
const WRITTEN_AT_START: &CStr = c"postmaster.opts";
const AUTO_CONF: &CStr = c"postgresql.auto.conf";

/// Unix seconds and nanoseconds, which move in steps of a few milliseconds.
type FileTime = (i64, i64);
/// The Unix time at which PostgreSQL's timestamps start.
const POSTGRES_EPOCH: i64 = 946_684_800;

const UNSEEN: TimestampTz = i64::MIN;
/// The `PgReloadTime` at this backend's last look at the settings, unless a signal has come since.
static SEEN: AtomicI64 = AtomicI64::new(UNSEEN);
static SIGNALS: AtomicU32 = AtomicU32::new(0);
static SERVERS_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

/// Has this process note each reload from now on. The postmaster does not, as its children replace
/// the handlers that they inherit.
pub fn listen() {
    // SAFETY: reads a global of this process. All zeros is a valid `sigaction`, and the handler has
    // the signature that `SA_SIGINFO` calls for.
    unsafe {
        if !pg_sys::IsUnderPostmaster || SERVERS_HANDLER.get().is_some() {
            return;
        }
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, null(), &mut action);
        SERVERS_HANDLER.get_or_init(|| action);
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags |= libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(libc::SIGHUP, &action, null_mut());
    }
}

type PlainHandler = unsafe extern "C" fn(c_int);
type HandlerWithInfo = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: `open` and `close` may be called in a handler, and `errno` is left as it was. The
    // server's handler is called with the signature that its flags state.
    unsafe {
        #[cfg(target_os = "linux")]
        let errno = libc::__errno_location();
        #[cfg(not(target_os = "linux"))]
        let errno = libc::__error();
        let saved = *errno;
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_CLOEXEC;
        if let marker @ 0.. = libc::open(MARKER.as_ptr(), flags, 0o600) {
            libc::close(marker);
        }
        *errno = saved;
        SIGNALS.fetch_add(1, SeqCst);
        SEEN.store(UNSEEN, SeqCst);

        let Some(action) = SERVERS_HANDLER.get() else { return };
        match action.sa_sigaction {
            libc::SIG_IGN | libc::SIG_DFL => {}
            handler if action.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, HandlerWithInfo>(handler)(signal, info, context);
            }
            handler => std::mem::transmute::<usize, PlainHandler>(handler)(signal),
        }
    }
}

/// When this backend's configuration was read, by itself or by the postmaster.
#[inline(always)]
fn read_at() -> TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::PgReloadTime }
}

/// Whether a reload waits for the running statement to end.
pub fn is_pending() -> bool {
    // SAFETY: reads a flag that a signal handler sets.
    unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0 }
}

/// Whether there has been no reload since the last finished [`Look`].
#[inline(always)]
pub fn unchanged() -> bool {
    SEEN.load(Relaxed) == read_at()
}

/// A look at the settings. It does not count if a reload comes before it is finished.
pub struct Look {
    signals: u32,
}

impl Look {
    pub fn start() -> Self {
        listen();
        Self { signals: SIGNALS.load(SeqCst) }
    }

    pub fn finish(self) {
        SEEN.store(read_at(), SeqCst);
        if SIGNALS.load(SeqCst) != self.signals {
            SEEN.store(UNSEEN, SeqCst);
        }
    }
}

pub fn now() -> TimestampTz {
    // SAFETY: it only reads the clock.
    unsafe { pg_sys::GetCurrentTimestamp() }
}

fn started() -> TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::MyStartTimestamp }
}

fn has_seen_reload() -> bool {
    // A time that is still to come was read before the clock stepped back.
    let has_read_again = started() < read_at() && read_at() <= now();
    has_read_again || is_pending() || SIGNALS.load(SeqCst) > 0
}

/// When this process got its settings from the postmaster, unless there has been a reload since.
/// A background worker may have ignored one, and so never counts.
pub fn inherited_at() -> Option<TimestampTz> {
    // SAFETY: reads a global of this backend.
    let worker = unsafe { pg_sys::MyBackendType } == pg_sys::BackendType::B_BG_WORKER;
    (!worker && !has_seen_reload()).then(started)
}

/// Whether the postmaster has read the configuration files as they are now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loaded {
    /// None has changed since its start, or since a reload that some backend noted.
    Surely,
    /// There was a reload, and nothing shows that an edit came after it. People edit first.
    Probably,
    Unlikely,
}

impl Loaded {
    fn of_files_changed_at(change: Option<FileTime>) -> Self {
        let noted = changed_at(path_of(MARKER)).max(changed_at(path_of(WRITTEN_AT_START)));
        let is_of_this_connection = SIGNALS.load(SeqCst) > 0
            || noted.is_some_and(|(seconds, nanos)| {
                (seconds - POSTGRES_EPOCH) * 1_000_000 + nanos / 1000 > started()
            });
        if change < noted {
            Self::Surely
        } else if change == noted || has_seen_reload() && !is_of_this_connection {
            Self::Probably
        } else {
            Self::Unlikely
        }
    }
}

/// What the configuration files say now.
pub struct Files {
    /// Names in lower case, and values. Of two for one name, the later counts.
    pub assignments: Vec<(String, String)>,
    pub loaded: Loaded,
}

/// `None` if the files have an error for which a reload passes over all of them.
pub fn read_files() -> Option<Files> {
    let mut paths = vec![path_of(AUTO_CONF)];
    let mut assignments = Vec::new();
    // SAFETY: this is how the server reads the files. Without an error, each item has its three
    // strings, which are copied before the list is freed.
    let valid = unsafe {
        let (mut head, mut tail) = (null_mut(), null_mut());
        let mut parse = |file, must_exist| {
            let quiet = pg_sys::DEBUG3 as c_int;
            pg_sys::ParseConfigFile(file, must_exist, null(), 0, 0, quiet, &mut head, &mut tail)
        };
        let mut valid = parse(pg_sys::ConfigFileName, true) && parse(AUTO_CONF.as_ptr(), false);
        paths.push(path_of(CStr::from_ptr(pg_sys::ConfigFileName)));
        let mut next = head;
        while valid && let Some(item) = next.as_ref() {
            let (name, value) = (CStr::from_ptr(item.name), CStr::from_ptr(item.value));
            let name_text = name.to_string_lossy().to_ascii_lowercase();
            valid = name_text.contains('.')
                || CString::new(&*name_text).is_ok_and(|name| guc::is_defined(&name));
            assignments.push((name_text, value.to_string_lossy().into()));
            paths.push(path_of(CStr::from_ptr(item.filename)));
            next = item.next;
        }
        pg_sys::FreeConfigVariables(head);
        valid
    };
    paths.dedup();
    // The times are taken after the content, so an edit in between is not missed.
    let last_change = paths.into_iter().filter_map(changed_at).max();
    valid.then(|| Files { assignments, loaded: Loaded::of_files_changed_at(last_change) })
}

fn path_of(name: &CStr) -> PathBuf {
    std::ffi::OsStr::from_bytes(name.to_bytes()).into()
}

/// Unlike the time of modification, this one is not kept by `cp -p` or `mv`.
fn changed_at(path: PathBuf) -> Option<FileTime> {
    fs::metadata(path).ok().map(|file| (file.ctime(), file.ctime_nsec()))
}
