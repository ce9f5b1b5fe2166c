//! Interleaved runs, medians and tables.

use std::fs;
use std::time::{Duration, Instant};

use harness::Db;

/// A contender's name, and its time against bigserial's.
pub type Ratios = Vec<(&'static str, f64)>;

pub fn seconds(db: &mut Db, sql: &str) -> f64 {
    let start = Instant::now();
    db.run(sql);
    start.elapsed().as_secs_f64()
}

/// The CPU time that a backend has used, once it is idle. Linux brings the figure up to date when a
/// process goes to sleep, and otherwise only every few milliseconds.
pub fn cpu_seconds(pid: i64) -> f64 {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).expect("Linux's /proc");
    while read("stat").contains(") R ") {
        std::thread::sleep(Duration::from_micros(100));
    }
    let nanoseconds = read("schedstat").split(' ').next().and_then(|n| n.parse::<f64>().ok());
    nanoseconds.expect("a count of nanoseconds") / 1e9
}

pub fn quantile(mut values: Vec<f64>, q: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank = (values.len() - 1) as f64 * q;
    let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

/// One item's figures, in each round.
#[derive(Clone)]
pub struct Runs<const N: usize>(pub Vec<[f64; N]>);

impl<const N: usize> Runs<N> {
    pub fn medians(&self) -> [f64; N] {
        std::array::from_fn(|i| quantile(self.0.iter().map(|run| run[i]).collect(), 0.5))
    }

    /// The first figure less `base`'s in the same round.
    pub fn less(&self, base: &Self) -> Runs<1> {
        Runs(self.0.iter().zip(&base.0).map(|(run, base)| [run[0] - base[0]]).collect())
    }

    /// The quartiles of the first figure's ratio to `base`'s. It is taken within each round,
    /// because a machine's speed drifts between rounds by more than the items differ.
    pub fn against(&self, base: &Self) -> [f64; 3] {
        let ratios = || self.0.iter().zip(&base.0).map(|(run, base)| run[0] / base[0]).collect();
        [0.25, 0.5, 0.75].map(|q| quantile(ratios(), q))
    }
}

/// Runs every item once a round, each round starting one item later.
pub fn interleave<T, const N: usize>(
    items: &[T],
    rounds: usize,
    mut run: impl FnMut(&T) -> [f64; N],
) -> Vec<Runs<N>> {
    let mut all = vec![Runs(Vec::new()); items.len()];
    for round in 0..rounds {
        for i in (0..items.len()).map(|i| (i + round) % items.len()) {
            all[i].0.push(run(&items[i]));
        }
    }
    all
}

/// Each item's median of each figure.
pub fn medians<T, const N: usize>(
    items: &[T],
    rounds: usize,
    run: impl FnMut(&T) -> [f64; N],
) -> Vec<[f64; N]> {
    interleave(items, rounds, run).iter().map(Runs::medians).collect()
}

/// Starts a Markdown table. `columns` are separated by ` | `.
pub fn heading(title: &str, columns: &str) {
    println!(
        "\n### {title}\n\n| {columns} |\n|---|{}",
        "--:|".repeat(columns.matches('|').count())
    );
}
