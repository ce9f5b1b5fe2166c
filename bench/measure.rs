//! Interleaved runs, medians and tables.

use std::time::Instant;

use harness::Db;

/// A contender's name, and its time against bigserial's.
pub type Ratios = Vec<(&'static str, f64)>;

pub fn seconds(db: &mut Db, sql: &str) -> f64 {
    let start = Instant::now();
    db.run(sql);
    start.elapsed().as_secs_f64()
}

pub fn quantile(mut values: Vec<f64>, q: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * q).round() as usize]
}

/// Runs every item once a round, each round starting one item later, and returns each item's
/// median of each figure.
pub fn medians<T, const N: usize>(
    items: &[T],
    rounds: usize,
    mut run: impl FnMut(&T) -> [f64; N],
) -> Vec<[f64; N]> {
    let mut samples = vec![Vec::new(); items.len()];
    for round in 0..rounds {
        for i in (0..items.len()).map(|i| (i + round) % items.len()) {
            samples[i].push(run(&items[i]));
        }
    }
    let median =
        |runs: &[[f64; N]], i: usize| quantile(runs.iter().map(|run| run[i]).collect(), 0.5);
    samples.iter().map(|runs| std::array::from_fn(|i| median(runs, i))).collect()
}

/// Starts a Markdown table. `columns` are separated by ` | `.
pub fn heading(title: &str, columns: &str) {
    println!(
        "\n### {title}\n\n| {columns} |\n|---|{}",
        "--:|".repeat(columns.matches('|').count())
    );
}
