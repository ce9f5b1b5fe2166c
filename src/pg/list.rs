//! The server's lists, by way of pgrx's, which check what a list holds.

use std::ffi::c_void;

use pgrx::list::{Enlist, List};
use pgrx::{memcx, pg_sys};

/// A copy of the items of a list.
///
/// # Safety
/// `list` is null, which is the empty list, or a list.
pub unsafe fn items<T: Enlist + Copy>(list: *const pg_sys::List) -> Vec<T> {
    memcx::current_context(|memory| {
        // SAFETY: the list is only read, and only here.
        let list = unsafe { List::<T>::downcast_ptr_in_memcx(list.cast_mut(), memory) };
        list.expect("the list holds that kind of item").iter().copied().collect()
    })
}

/// # Safety
/// `list` is null, or a list of pointers to `T`.
pub unsafe fn pointers<T>(list: *const pg_sys::List) -> Vec<*mut T> {
    // SAFETY: as the caller promises.
    unsafe { items::<*mut c_void>(list) }.into_iter().map(<*mut _>::cast).collect()
}

/// The pointer at a place that is counted from 1, unless the list is shorter or the pointer is null.
///
/// # Safety
/// As for `pointers`.
pub unsafe fn nth<T>(list: *const pg_sys::List, place: usize) -> Option<*mut T> {
    let pointer: *mut c_void = memcx::current_context(|memory| {
        // SAFETY: the list is only read, and only here.
        let list = unsafe { List::downcast_ptr_in_memcx(list.cast_mut(), memory) }?;
        list.get(place.checked_sub(1)?).copied()
    })?;
    (!pointer.is_null()).then_some(pointer.cast())
}

/// A new list in the current memory context.
pub fn list_of<T>(items: impl IntoIterator<Item = *mut T>) -> *mut pg_sys::List {
    // SAFETY: starts from the empty list, and only stores the pointers.
    items
        .into_iter()
        .fold(std::ptr::null_mut(), |list, it| unsafe { pg_sys::lappend(list, it.cast()) })
}
