//! `make cluster-demo`.

fn main() {
    let outcome = harness::cluster::run(|step| println!("{step}"));
    println!("\nnode    rows");
    for (node, rows) in &outcome.rows_per_node {
        println!("{node:>4} {rows:>7}");
    }
    println!("\nrows written: {}\nconflicts: {}", outcome.written, outcome.conflicts);
    assert_eq!(outcome.conflicts, 0);
}
