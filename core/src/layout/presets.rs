//! The named layouts. Dumps hold these names, so a preset never changes.

use super::{Layout, Parts};

pub const TWITTER: Layout = parts([41, 5, 5, 12], 1, 1_288_834_974_657).pack();

const SNOWID: Layout = parts([42, 0, 10, 12], 1, 1_704_067_200_000).pack();

const SONYFLAKE: Parts =
    Parts { sequence_above_node: true, ..parts([39, 0, 16, 8], 10, 1_409_529_600_000) };

pub const PRESETS: [(&str, Layout); 14] = [
    ("twitter", TWITTER),
    ("discord", parts([42, 5, 5, 12], 1, 1_420_070_400_000).pack()),
    ("instagram", parts([41, 0, 13, 10], 1, 1_314_220_021_721).pack()),
    ("sonyflake", SONYFLAKE.pack()),
    ("baidu", parts([28, 0, 22, 13], 1000, 1_463_673_600_000).pack()),
    ("pgedge", parts([41, 0, 10, 12], 1, 1_672_531_200_000).pack()),
    ("shardingsphere", parts([41, 0, 10, 12], 1, 1_477_958_400_000).pack()),
    ("snowid", SNOWID),
    ("mastodon", parts([48, 0, 0, 16], 1, 0).pack()),
    ("js53", parts([40, 0, 5, 8], 1, 1_767_225_600_000).pack()),
    ("clickhouse", parts([41, 0, 10, 12], 1, 0).pack()),
    ("tsid", parts([42, 0, 10, 12], 1, 1_577_836_800_000).pack()),
    ("sonyflake2", Parts { epoch: 1_735_689_600_000, ..SONYFLAKE }.pack()),
    ("leaf", parts([41, 0, 10, 12], 1, 1_288_834_974_657).pack()),
];

/// Generators whose layout is a preset's. Their names are read, and never printed.
const OTHER_NAMES: [(&str, Layout); 3] =
    [("hutool", TWITTER), ("mybatisplus", TWITTER), ("pgsnowid", SNOWID)];

/// The layout with a name, which is in lower case and may be split into words, as `pg_snowid` is.
pub(super) fn named(name: &str) -> Option<Layout> {
    let joined: String = name.split_whitespace().collect::<String>().replace(['-', '_'], "");
    PRESETS.iter().chain(&OTHER_NAMES).find(|(name, _)| *name == joined).map(|(_, layout)| *layout)
}

const fn parts([time, datacenter, worker, sequence]: [u8; 4], unit: u16, epoch: i64) -> Parts {
    Parts {
        time,
        datacenter,
        worker,
        sequence,
        sequence_above_node: false,
        worker_above_datacenter: false,
        unit,
        epoch,
    }
}
