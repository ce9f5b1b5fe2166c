//! The settings machinery: where a value came from, and whether a reload has happened.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pgrx::pg_sys::{self, GucSource};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, GucValue};

use super::{compat, server};

const UNSEEN: i64 = i64::MIN;

/// The `PgReloadTime` of the configuration that this backend last acted on.
static SEEN: AtomicI64 = AtomicI64::new(UNSEEN);

/// Where a setting's value came from, `SET` aside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Default,
    /// A configuration file or the command line.
    Server,
    /// `PGOPTIONS`, `ALTER ROLE` or `ALTER DATABASE`.
    Connection,
}

pub struct Variable {
    pub name: String,
    /// No loaded library has defined it.
    pub placeholder: bool,
    pub origin: Origin,
}

fn origin_of(entry: &pg_sys::config_generic) -> Origin {
    match entry.reset_source {
        GucSource::PGC_S_DEFAULT => Origin::Default,
        source if source <= GucSource::PGC_S_ARGV => Origin::Server,
        _ => Origin::Connection,
    }
}

/// Where the value of a setting, or of its placeholder, came from.
pub fn origin(name: &CStr) -> Origin {
    // SAFETY: the entry is null or valid, and is read at once.
    unsafe { compat::find_setting(name).as_ref() }.map_or(Origin::Default, origin_of)
}

/// The settings whose names start with "snow", in lower case. It sorts all of the server's.
pub fn variables() -> Vec<Variable> {
    // SAFETY: the entries and their names are valid, and are copied at once.
    let all = unsafe { compat::all_settings() }.iter().filter_map(|entry| unsafe {
        let (entry, name) = (&**entry, CStr::from_ptr((**entry).name));
        name.to_bytes().get(..4)?.eq_ignore_ascii_case(b"snow").then(|| Variable {
            name: name.to_string_lossy().to_ascii_lowercase(),
            placeholder: entry.flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 != 0,
            origin: origin_of(entry),
        })
    });
    all.collect()
}

/// Like `GucSetting::get`, without its check of the thread. An enum comes as its number.
#[inline(always)]
pub fn raw<T: GucValue>(setting: &GucSetting<T>) -> T::Raw {
    // SAFETY: the server writes it only on this thread.
    unsafe { *setting.as_ptr() }
}

pub fn parse_bool(text: &str) -> Option<bool> {
    let (text, mut value) = (CString::new(text).ok()?, false);
    // SAFETY: both pointers are valid for the call.
    unsafe { pg_sys::parse_bool(text.as_ptr(), &mut value) }.then_some(value)
}

/// When this backend's configuration was read, by itself or by the postmaster.
#[inline(always)]
pub fn reload_time() -> pg_sys::TimestampTz {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::PgReloadTime }
}

/// Whether a reload waits for the running statement to end.
#[inline]
pub fn reload_pending() -> bool {
    // SAFETY: reads a flag that a signal handler sets.
    unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0 }
}

/// Whether this process has the settings that it inherited from the postmaster, and has not been
/// told of a reload since. A background worker may ignore reloads, and so never counts.
pub fn as_inherited() -> bool {
    // SAFETY: reads globals of this backend.
    unsafe {
        let worker = pg_sys::MyBackendType == pg_sys::BackendType::B_BG_WORKER;
        let reloaded = reload_pending() || reload_time() >= pg_sys::MyStartTimestamp;
        !pg_sys::IsUnderPostmaster || !worker && !reloaded
    }
}

/// Runs `define` with cancels put off. One in the middle would leave half of the settings defined.
pub fn uninterrupted(define: impl FnOnce()) {
    // SAFETY: this is `HOLD_INTERRUPTS` and `RESUME_INTERRUPTS`. An error resets the count.
    unsafe { pg_sys::InterruptHoldoffCount += 1 };
    define();
    // SAFETY: as above.
    unsafe { pg_sys::InterruptHoldoffCount -= 1 };
}

/// Whether the configuration is still the one of the last `mark_seen`.
#[inline(always)]
pub fn unchanged() -> bool {
    SEEN.load(Relaxed) == reload_time()
}

pub fn mark_seen() {
    SEEN.store(reload_time(), Relaxed);
}

/// The flag that lets a setting take over its placeholder's value during a parallel operation.
pub const IN_PARALLEL: GucFlags = GucFlags::from_bits_retain(compat::ALLOW_IN_PARALLEL);

pub struct TextSetting {
    pub name: &'static CStr,
    pub about: &'static CStr,
    /// Only superusers may see it.
    pub private: bool,
    pub value: GucSetting<Option<CString>>,
}

/// Some text settings that only the server's configuration can set.
pub trait TextSettings {
    fn all() -> &'static [TextSetting; 8];
    /// Raises an error if `ALTER SYSTEM` must not store this value.
    fn check(setting: &TextSetting, value: &CStr);
}

pub fn define_text_settings<S: TextSettings>() {
    // A hook is not told which setting it is called for, so each has its own.
    let checks = [
        check::<S, 0>,
        check::<S, 1>,
        check::<S, 2>,
        check::<S, 3>,
        check::<S, 4>,
        check::<S, 5>,
        check::<S, 6>,
        check::<S, 7>,
    ];
    for (setting, check) in S::all().iter().zip(checks) {
        // SAFETY: the hooks have the signatures that the server expects, and guard their errors.
        unsafe {
            GucRegistry::define_string_guc_with_hooks(
                setting.name,
                setting.about,
                c"",
                &setting.value,
                GucContext::Sighup,
                if setting.private { IN_PARALLEL | GucFlags::SUPERUSER_ONLY } else { IN_PARALLEL },
                Some(check),
                Some(assign),
                None,
            );
        }
    }
}

/// Refuses a bad value in `ALTER SYSTEM`. One that is already in a file is let in, and then stops
/// generation.
unsafe extern "C-unwind" fn check<S: TextSettings, const INDEX: usize>(
    value: *mut *mut c_char,
    _extra: *mut *mut c_void,
    _source: GucSource::Type,
) -> bool {
    if server::running(pg_sys::CommandTag::CMDTAG_ALTER_SYSTEM) {
        // SAFETY: `ALTER SYSTEM SET` passes a C string, and may be left by an error.
        unsafe {
            pg_sys::panic::pgrx_extern_c_guard(|| {
                S::check(&S::all()[INDEX], CStr::from_ptr(*value))
            });
        }
    }
    true
}

/// A clock that stands still gives two reloads one time, so the time alone won't do.
unsafe extern "C-unwind" fn assign(_value: *const c_char, _extra: *mut c_void) {
    SEEN.store(UNSEEN, Relaxed);
}
