//! The shared memory segment, which the first backend to need it creates.

use std::ffi::{c_int, c_void};

use once_cell::sync::OnceCell;
use pgrx::pg_sys;

use super::compat;
use crate::node::Published;
use snowflake_id_core::error::{Kind, Result};
use snowflake_id_core::generator::counter::Counter;
use snowflake_id_core::generator::horizon::Written;
use snowflake_id_core::generator::shared::{Head, Shared};
use snowflake_id_core::generator::slot::Slot;

/// Raise it with any change to what the segment holds. The segment's name never changes, so two
/// versions of the library in one server can't each keep a counter.
const FORMAT: u64 = 1;

/// The start of the segment. One slot for each possible backend follows.
#[repr(C)]
struct Fixed {
    format: u64,
    published: Published,
    head: Head,
    counters: [Counter; 64],
    written: [Written; 4096],
}

const _: () = assert!(size_of::<Slot>() == 64);

pub struct Segment {
    pub shared: Shared<'static>,
    pub published: &'static Published,
    pub slots: &'static [Slot],
}

static SEGMENT: OnceCell<Result<Segment>> = OnceCell::new();

pub fn segment() -> Result<&'static Segment> {
    SEGMENT.get_or_init(attach).as_ref().map_err(Clone::clone)
}

fn slot_count() -> usize {
    // SAFETY: reads a global that is fixed when the server starts.
    unsafe { pg_sys::MaxBackends as usize }
}

fn size() -> usize {
    size_of::<Fixed>() + slot_count() * size_of::<Slot>()
}

unsafe extern "C-unwind" fn init(address: *mut c_void) {
    // SAFETY: the segment has `size()` bytes, and nobody else has it yet.
    unsafe {
        address.cast::<u8>().write_bytes(0, size());
        (*address.cast::<Fixed>()).format = FORMAT;
    }
}

fn attach() -> Result<Segment> {
    let address = compat::named_segment(c"snowflake_id", size(), init).cast::<Fixed>();
    // SAFETY: every format starts with its number.
    if unsafe { address.cast::<u64>().read() } != FORMAT {
        return Err(Kind::Refused.error(
            "another version of snowflake_id has run in this server",
            "Restart the server.",
        ));
    }
    // SAFETY: the segment is aligned to a cache line, has `size()` bytes, and stays mapped. All but
    // `format`, which no longer changes, are atomics, for which zero is valid.
    let (fixed, slots) =
        unsafe { (&*address, std::slice::from_raw_parts(address.add(1).cast(), slot_count())) };
    let shared = Shared { head: &fixed.head, counters: &fixed.counters, written: &fixed.written };
    Ok(Segment { shared, published: &fixed.published, slots })
}

impl Segment {
    /// Takes this backend's slot until it exits. Call it once.
    pub fn occupy_slot(&self) -> &'static Slot {
        let slot = &self.slots[compat::backend_index()];
        // SAFETY: these callbacks run before segments are detached, so the address is still good.
        unsafe { pg_sys::before_shmem_exit(Some(vacate), std::ptr::from_ref(slot).into()) };
        slot.occupy(std::process::id().into());
        slot
    }
}

unsafe extern "C-unwind" fn vacate(_code: c_int, slot: pg_sys::Datum) {
    // SAFETY: the argument is the address that `occupy_slot` gave.
    unsafe { &*slot.cast_mut_ptr::<Slot>() }.vacate();
}
