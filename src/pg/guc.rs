//! The settings machinery: defining settings, and telling where a value came from.

use std::ffi::{CStr, CString, c_char, c_void};
use std::iter::successors;

use pgrx::pg_sys::{self, GucSource};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, GucValue};

use super::{compat, server};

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

/// The names that start with `prefix`, in any case, and have been given a value, but are not defined.
///
/// The server lists its settings only by sorting them all, which would double the cost of a first
/// call. But it hands a parallel worker just those that have been set, with each name as a C string.
/// The search needs to know no more of that format, as each match is looked up.
pub fn undefined_names(prefix: &str) -> Vec<CString> {
    // SAFETY: the buffer has the size that the server asks for.
    let mut state = unsafe {
        let mut state = vec![0u8; pg_sys::EstimateGUCStateSpace()];
        pg_sys::SerializeGUCState(state.len(), state.as_mut_ptr().cast());
        state
    };
    state.make_ascii_lowercase();
    successors(from_first(prefix, &state), |found| from_first(prefix, &found[1..]))
        .filter_map(|found| Some(CStr::from_bytes_until_nul(found).ok()?.to_owned()))
        .filter(|name| origin(name) != Origin::Default && !is_defined(name))
        .collect()
}

/// The rest of `text`, from where `word` first stands in it.
fn from_first<'a>(word: &str, text: &'a [u8]) -> Option<&'a [u8]> {
    // SAFETY: each pointer comes with its length.
    let found =
        unsafe { libc::memmem(text.as_ptr().cast(), text.len(), word.as_ptr().cast(), word.len()) };
    (!found.is_null()).then(|| &text[found.addr() - text.as_ptr().addr()..])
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
                None,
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
