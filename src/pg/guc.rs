//! The settings machinery: defining settings, and telling where a value came from.

use std::ffi::{CStr, CString, c_char, c_void};

use pgrx::pg_sys::{self, GucSource};
use pgrx::{Array, FromDatum, GucContext, GucFlags, GucRegistry, GucSetting, GucValue};

use super::{compat, live_catalog, server};

/// `DbRoleSettingRelationId`.
const ROLE_SETTINGS: pg_sys::Oid = pg_sys::Oid::from_u32(2964);

/// Where a setting's value came from, `SET` aside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Default,
    File,
    CommandLine,
    /// `PGOPTIONS`, `ALTER ROLE` or `ALTER DATABASE`.
    Connection,
}

/// Where the value of a setting, or of its placeholder, came from.
pub fn origin(name: &CStr) -> Origin {
    // SAFETY: the entry is null or valid, and is read at once.
    match unsafe { compat::find_setting(name).as_ref() }.map(|entry| entry.reset_source) {
        None | Some(GucSource::PGC_S_DEFAULT) => Origin::Default,
        Some(GucSource::PGC_S_ARGV) => Origin::CommandLine,
        Some(source) if source < GucSource::PGC_S_ARGV => Origin::File,
        Some(_) => Origin::Connection,
    }
}

/// Whether a loaded library, or the server, has defined a setting of this name.
pub fn is_defined(name: &CStr) -> bool {
    // SAFETY: as above.
    unsafe { compat::find_setting(name).as_ref() }
        .is_some_and(|entry| entry.flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 == 0)
}

/// The names, in lower case, that have been given a value but are not defined. The server sorts all
/// its settings for this, which costs as much as loading a library.
pub fn undefined_names() -> Vec<CString> {
    // SAFETY: each entry is valid and has a name, which is copied at once.
    let all = unsafe { compat::all_settings().iter().map(|entry| &**entry) };
    let undefined = all.filter(|entry| {
        entry.flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 != 0
            && entry.reset_source != GucSource::PGC_S_DEFAULT
    });
    // SAFETY: as above.
    let names = undefined.map(|entry| unsafe { CStr::from_ptr(entry.name) }.to_bytes());
    names.filter_map(|name| CString::new(name.to_ascii_lowercase()).ok()).collect()
}

/// Whether `ALTER ROLE` or `ALTER DATABASE` has stored a setting that has `word` in it.
pub fn roles_or_databases_set(word: &str) -> bool {
    let has_word =
        |entry: &[u8]| String::from_utf8_lossy(entry).to_ascii_lowercase().contains(word);
    // SAFETY: the catalog's third column is an array of text, which is stored as `bytea` is.
    let read = |row, descriptor| unsafe {
        let mut null = false;
        let value = pg_sys::heap_getattr(row, 3, descriptor, &mut null);
        let entries = Array::<&[u8]>::from_datum(value, null);
        entries.is_some_and(|entries| entries.iter().flatten().any(has_word))
    };
    live_catalog::map_rows(ROLE_SETTINGS, read).contains(&true)
}

/// The current value of a setting or a placeholder, if there is one.
pub fn value(name: &CStr) -> Option<String> {
    // SAFETY: the result is null or a C string, and is copied at once.
    unsafe {
        let value = pg_sys::GetConfigOption(name.as_ptr(), true, false);
        (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy().into())
    }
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

/// Runs `define` with cancels put off. One in the middle would leave half of the settings defined.
pub fn uninterrupted(define: impl FnOnce()) {
    // SAFETY: this is `HOLD_INTERRUPTS` and `RESUME_INTERRUPTS`. An error resets the count.
    unsafe { pg_sys::InterruptHoldoffCount += 1 };
    define();
    // SAFETY: as above.
    unsafe { pg_sys::InterruptHoldoffCount -= 1 };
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
    /// Hears that one of them has been given a value, by a reload or by its definition. It must not fail.
    fn assigned();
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
                Some(assign::<S>),
                None,
            );
        }
    }
}

unsafe extern "C-unwind" fn assign<S: TextSettings>(_value: *const c_char, _extra: *mut c_void) {
    S::assigned();
}

/// Refuses a bad value in `ALTER SYSTEM`. One that is already in a file is let in.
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
