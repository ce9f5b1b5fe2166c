//! The settings machinery: where a value came from, and whether a reload has happened.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pgrx::pg_sys::{self, GucSource};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use super::{compat, server};
use crate::errors::OrRaise;
use crate::settings::{self, NODE_SETTINGS};
use crate::time::unix_millis;
use snowflake_id_core::node::Settings;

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

/// The settings whose names start with "snow", in lower case.
pub fn variables() -> Vec<Variable> {
    // SAFETY: the entries and their names are valid, and are copied at once.
    let all = unsafe { compat::all_settings() }.iter().filter_map(|entry| unsafe {
        let (entry, name) = (&**entry, CStr::from_ptr((**entry).name));
        name.to_bytes().get(..4)?.eq_ignore_ascii_case(b"snow").then(|| Variable {
            name: name.to_string_lossy().to_ascii_lowercase(),
            placeholder: entry.flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 != 0,
            origin: match entry.reset_source {
                GucSource::PGC_S_DEFAULT => Origin::Default,
                source if source <= GucSource::PGC_S_ARGV => Origin::Server,
                _ => Origin::Connection,
            },
        })
    });
    all.collect()
}

/// Like `GucSetting::get`, without its check of the thread.
#[inline(always)]
pub fn int(setting: &GucSetting<i32>) -> i32 {
    // SAFETY: the server writes it only on this thread.
    unsafe { *setting.as_ptr() }
}

pub fn parse_bool(text: &str) -> Option<bool> {
    let (text, mut value) = (CString::new(text).ok()?, false);
    // SAFETY: both pointers are valid for the call.
    unsafe { pg_sys::parse_bool(text.as_ptr(), &mut value) }.then_some(value)
}

#[inline(always)]
fn reload_time() -> i64 {
    // SAFETY: reads a global of this backend.
    unsafe { pg_sys::PgReloadTime }
}

/// When this backend's configuration was read.
pub fn loaded_at() -> i64 {
    unix_millis(reload_time())
}

/// Whether a reload waits for the running statement to end.
pub fn reload_pending() -> bool {
    // SAFETY: reads a flag that a signal handler sets.
    unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0 }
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

pub fn define_node_settings() {
    // A hook is not told which setting it is called for, so each has its own.
    let checks: [_; NODE_SETTINGS.len()] = [
        check::<0>, check::<1>, check::<2>, check::<3>, check::<4>, check::<5>, check::<6>,
        check::<7>,
    ];
    for (setting, check) in NODE_SETTINGS.iter().zip(checks) {
        let secret = setting.name == c"snowflake_id.registry";
        // SAFETY: the hooks have the signatures that the server expects, and guard their errors.
        unsafe {
            GucRegistry::define_string_guc_with_hooks(
                setting.name,
                setting.about,
                c"",
                &setting.value,
                GucContext::Sighup,
                if secret { IN_PARALLEL | GucFlags::SUPERUSER_ONLY } else { IN_PARALLEL },
                Some(check),
                Some(assign),
                None,
            );
        }
    }
}

/// Refuses a bad value in `ALTER SYSTEM`. One that is already in a file is let in, and then stops
/// generation.
unsafe extern "C-unwind" fn check<const INDEX: usize>(
    value: *mut *mut c_char,
    _extra: *mut *mut c_void,
    _source: GucSource::Type,
) -> bool {
    if server::running(pg_sys::CommandTag::CMDTAG_ALTER_SYSTEM) {
        // SAFETY: `ALTER SYSTEM SET` passes a C string, and may be left by an error.
        unsafe {
            pg_sys::panic::pgrx_extern_c_guard(|| {
                let (name, value) = (NODE_SETTINGS[INDEX].name, CStr::from_ptr(*value));
                settings::apply(&mut Settings::default(), name, value).or_raise();
            });
        }
    }
    true
}

/// A clock that stands still gives two reloads one time, so the time alone won't do.
unsafe extern "C-unwind" fn assign(_value: *const c_char, _extra: *mut c_void) {
    SEEN.store(UNSEEN, Relaxed);
}
