//! A piece of shared memory in which a worker leaves one message for the backend that started it.

use pgrx::pg_sys;

/// A message is cut off at this many bytes.
const CAPACITY: usize = 65_536;

#[repr(C)]
struct Content {
    /// 0 until the message is there.
    length: usize,
    bytes: [u8; CAPACITY],
}

pub struct Mailbox(*mut pg_sys::dsm_segment);

impl Mailbox {
    pub fn create() -> Self {
        // SAFETY: the new segment has room for the content, and nobody else has it yet.
        unsafe {
            let mailbox = Self(pg_sys::dsm_create(size_of::<Content>(), 0));
            (*mailbox.content()).length = 0;
            mailbox
        }
    }

    /// The number by which a worker finds it.
    pub fn handle(&self) -> u32 {
        // SAFETY: the segment is mapped until it is dropped.
        unsafe { pg_sys::dsm_segment_handle(self.0) }
    }

    fn content(&self) -> *mut Content {
        // SAFETY: as above.
        unsafe { pg_sys::dsm_segment_address(self.0).cast() }
    }

    /// Leaves a message, unless the mailbox's owner has given up on it.
    pub fn deliver(handle: u32, message: &[u8]) {
        // SAFETY: the handle came from `create`. The owner reads only after this process has ended.
        unsafe {
            let segment = pg_sys::dsm_attach(handle);
            if !segment.is_null() {
                let mailbox = Self(segment);
                let (content, length) = (&mut *mailbox.content(), message.len().min(CAPACITY));
                content.bytes[..length].copy_from_slice(&message[..length]);
                content.length = length;
            }
        }
    }

    /// The message, which is empty if none came. Call it once the worker has ended.
    pub fn message(&self) -> Vec<u8> {
        // SAFETY: nobody writes the content any more.
        let content = unsafe { &*self.content() };
        content.bytes[..content.length].to_vec()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // After an error, the abort detaches it.
        if !std::thread::panicking() {
            // SAFETY: nothing uses the segment after this.
            unsafe { pg_sys::dsm_detach(self.0) };
        }
    }
}
