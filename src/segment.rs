//! This backend's view of shared memory.

use snowflake_id_core::error::Result;
use snowflake_id_core::generator::shared::Shared;
use snowflake_id_core::generator::written::Written;
use snowflake_id_core::node::shared::{Published, SharedRunClaim, Verified};
use snowflake_id_core::watermark::Watermarks;
use snowflake_id_core::watermark::log::CommitLog;

use crate::sys::local::LocalOnce;
use crate::sys::shmem::{self, Second, Segments};

pub struct Segment {
    pub shared: Shared<'static>,
    pub verified: &'static Verified,
    pub watermarks: Watermarks<'static>,
    pub published: &'static Published,
    pub run_claim: &'static SharedRunClaim,
    pub second: &'static Second,
}

static SEGMENT: LocalOnce<Segment> = LocalOnce::new();

/// Attaches at the first call.
#[inline]
pub fn get() -> Result<&'static Segment> {
    SEGMENT.get().map_or_else(attach, Ok)
}

#[cold]
fn attach() -> Result<&'static Segment> {
    SEGMENT.get_or_try_init(|| shmem::attach().map(view))
}

fn view(Segments { first, slots, second, writers, prepared }: Segments) -> Segment {
    Segment {
        shared: Shared {
            header: &first.header,
            supplement: &second.supplement,
            counters: &first.counters,
            written: Written(&first.written),
        },
        verified: &second.verified,
        watermarks: Watermarks {
            slots,
            writers,
            log: CommitLog { header: &second.log_header, ended: &second.log, prepared },
        },
        published: &first.published,
        run_claim: &second.run_claim,
        second,
    }
}
