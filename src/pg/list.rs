//! The server's lists.

use std::ptr::null_mut;

use pgrx::pg_sys;

/// The pointers in a list.
///
/// # Safety
/// `list` is null, which is the empty list, or a list of pointers to `T`.
pub unsafe fn pointers<T>(list: *const pg_sys::List) -> Vec<*mut T> {
    // SAFETY: a list has as many cells as it says.
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()).collect() }
}

/// # Safety
/// `list` is null or a list, and does not change while the result is in use.
pub unsafe fn cells<'a>(list: *const pg_sys::List) -> &'a [pg_sys::ListCell] {
    // SAFETY: a list has as many cells as it says.
    unsafe {
        list.as_ref()
            .map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize))
    }
}

pub fn list_of<T>(items: impl IntoIterator<Item = *mut T>) -> *mut pg_sys::List {
    // SAFETY: starts from the empty list, and only stores the pointers.
    items.into_iter().fold(null_mut(), |list, item| unsafe { pg_sys::lappend(list, item.cast()) })
}

/// The pointer at a place that is counted from 1, unless the list is shorter or the pointer is null.
///
/// # Safety
/// As for `pointers`.
pub unsafe fn nth<T>(list: *const pg_sys::List, place: usize) -> Option<*mut T> {
    // SAFETY: the list holds pointers.
    let pointer = unsafe { cells(list).get(place.checked_sub(1)?)?.ptr_value };
    (!pointer.is_null()).then_some(pointer.cast())
}
