//! This backend's view of shared memory.

use snowflake_id_core::error::Result;
use snowflake_id_core::generator::shared::Shared;
use snowflake_id_core::horizon::written::Written;
use snowflake_id_core::node::shared::SharedNode;
use snowflake_id_core::watermark::Watermarks;
use snowflake_id_core::watermark::log::CommitLog;

use super::raw::shmem::{self, Header, Mapping};
use crate::pg::local::LocalOnce;

pub struct Segment {
    pub shared: Shared<'static>,
    pub node: &'static SharedNode,
    pub watermarks: Watermarks<'static>,
    pub header: &'static Header,
}

static SEGMENT: LocalOnce<Segment> = LocalOnce::new();

/// Attaches at the first call. If that fails, the next call tries again.
#[inline]
pub fn get() -> Result<&'static Segment> {
    SEGMENT.get().map_or_else(attach, Ok)
}

#[cold]
fn attach() -> Result<&'static Segment> {
    SEGMENT.get_or_try_init(|| shmem::attach().map(view))
}

fn view(Mapping { header, slots, prepared }: Mapping) -> Segment {
    Segment {
        shared: Shared {
            state: &header.generator,
            counters: &header.counters,
            written: Written(&header.written),
        },
        node: &header.node,
        watermarks: Watermarks {
            slots,
            log: CommitLog { header: &header.log_header, ended: &header.log, prepared },
        },
        header,
    }
}
