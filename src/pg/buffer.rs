//! A look at a page in shared buffers that takes neither a pin nor a lock.
//!
//! Every transaction that draws an ID looks at the horizon's page. A pin would be over a third of that
//! call's work, and would have all backends write to one cache line.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU32, fence};

use pgrx::pg_sys;

/// A `BufferTag`, which names the file and the block that a buffer is for.
type Tag = [u32; 5];
const _: () = assert!(size_of::<Tag>() == size_of::<pg_sys::BufferTag>());

/// A shared buffer, and the block that it once held.
#[derive(Clone, Copy)]
pub struct Place {
    descriptor: *mut pg_sys::BufferDesc,
    page: pg_sys::Page,
    tag: Tag,
}

impl Place {
    /// # Safety
    /// The buffer is pinned.
    pub unsafe fn of(buffer: pg_sys::Buffer) -> Self {
        assert!(buffer > 0, "the buffer is not a shared one");
        // SAFETY: shared buffers are numbered from 1, and a pinned one keeps its tag.
        unsafe {
            let descriptor =
                &raw mut (*pg_sys::BufferDescriptors.add(buffer as usize - 1)).bufferdesc;
            Self { descriptor, page: pg_sys::BufferGetPage(buffer), tag: tag_of(descriptor) }
        }
    }

    /// What `read` finds in the page, if the buffer still holds the block. The page may change during
    /// the call, or become another block's, so `read` must only copy integers from fixed places.
    ///
    /// A block is in one buffer at a time, so a valid buffer with its tag has every finished write to
    /// it. The order is that of a sequence lock. The tag comes before the flag, or the flag could be
    /// that of the block before. It comes again after the page, which could be that of the block after.
    #[inline]
    pub fn peek<T>(&self, read: impl FnOnce(pg_sys::Page) -> T) -> Option<T> {
        if !(self.has_tag() && self.is_valid()) {
            return None;
        }
        let found = read(self.page);
        fence(Acquire);
        self.has_tag().then_some(found)
    }

    #[inline]
    fn has_tag(&self) -> bool {
        // SAFETY: the descriptors stay mapped for the life of the backend.
        unsafe { tag_of(self.descriptor) == self.tag }
    }

    /// False while the block is still being read from the disk.
    #[inline]
    fn is_valid(&self) -> bool {
        // SAFETY: as above, and the server itself treats the state as an atomic word.
        let state = unsafe { AtomicU32::from_ptr(&raw mut (*self.descriptor).state.value) };
        state.load(Acquire) & pg_sys::BM_VALID != 0
    }
}

/// # Safety
/// `descriptor` is that of a shared buffer.
#[inline]
unsafe fn tag_of(descriptor: *mut pg_sys::BufferDesc) -> Tag {
    // SAFETY: a tag is five aligned integers, for which any bits are valid.
    let tag = unsafe { (&raw const (*descriptor).tag).cast::<Tag>().read_volatile() };
    fence(Acquire);
    tag
}
