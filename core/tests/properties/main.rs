//! Seeded property tests of layouts, codecs, the file format and readings of the clock.
#![cfg(not(loom))]

mod clock;
mod formats;
mod layouts;
mod ranges;
mod records;
#[path = "../support/mod.rs"]
mod support;

use fastrand::Rng;
use snowflake_id_core::layout::{Layout, Parts};
use support::cases;

fn any_layout(rng: &mut Rng) -> Layout {
    loop {
        let mut bits = |most: u8| if rng.u8(..4) == 0 { 0 } else { rng.u8(..=most) };
        let parts = Parts {
            time: bits(64),
            datacenter: bits(16),
            worker: bits(31),
            sequence: bits(20),
            sequence_above_node: rng.bool(),
            worker_above_datacenter: rng.bool(),
            unit: rng.u16(1..=1000) >> rng.u8(..8),
            epoch: rng.i64(-2_300_000_000_000..7_300_000_000_000),
        };
        if let Ok(layout) = parts.check() {
            return layout;
        }
    }
}

/// A non-negative ID, as often small as large.
fn any_id(rng: &mut Rng) -> i64 {
    rng.i64(0..) >> rng.u8(..63)
}

/// `text` with a few slips.
fn mangle(rng: &mut Rng, text: &str) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..=chars.len());
        let new = "0123456789zZ=-+:., \nté\u{0}😀".chars().nth(rng.usize(..23)).unwrap();
        chars.splice(at..(at + rng.usize(..2)).min(chars.len()), rng.bool().then_some(new));
    }
    chars.into_iter().collect()
}
