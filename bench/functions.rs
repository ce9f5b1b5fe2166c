//! Every public function in both editions, against what a user would write without it.
//!
//! functions.txt has the cases, and functions.sql their tables. `ONLY=word` in the environment keeps to
//! the cases that contain the word.

use std::time::{Duration, Instant};

use harness::{Db, Server};

use crate::measure::{cpu_seconds, heading, interleave};

pub const PLAIN_SQL: &str = include_str!("../sql/portable/snowflake_id.sql");
const CASES: &str = include_str!("functions.txt");
const DATABASES: [&str; 2] = ["functions_extension", "functions_plain"];
const ROUNDS: usize = 5;
/// How long a statement is repeated in each round.
const SPELL: Duration = Duration::from_millis(25);

/// What stands for each placeholder with a small input, and with a large one.
const SIZES: [(&str, [&str; 2]); 4] = [
    ("{size}", ["small", "large"]),
    ("{rows}", ["1", "20000"]),
    ("{batch}", ["1", "1000"]),
    ("{tables}", ["1", "30"]),
];

pub fn ratios(server: &Server) {
    let mut functions = Vec::new();
    for (name, installation) in DATABASES.iter().zip(["CREATE EXTENSION snowflake_id", PLAIN_SQL]) {
        server.connect().run(&format!("CREATE DATABASE {name}"));
        server.connect().run(&format!("ALTER DATABASE {name} SET synchronous_commit = off"));
        server.connect_to(name).run(installation);
        let public = "SELECT proname || '(' FROM pg_proc WHERE starts_with(proname, 'snowflake_')";
        functions.push(server.connect_to(name).run(public));
        server.psql(name, include_str!("functions.sql"));
    }
    let all = || functions.iter().flat_map(|names| names.lines());
    let untimed: Vec<&str> = all().filter(|function| !CASES.contains(function)).collect();
    assert!(untimed.is_empty(), "functions.txt has no case for {untimed:?}");

    heading(
        "Every function's CPU time, against what a user would write without it",
        "Work | Against | Extension, small | Extension, large | Plain SQL, small | Plain SQL, large",
    );
    let only = std::env::var("ONLY").unwrap_or_default();
    for case in CASES.split("\n\n").filter(|case| !case.starts_with('#') && case.contains(&only)) {
        let [title, ours, theirs] = case.lines().collect::<Vec<_>>()[..] else {
            panic!("a case has three lines:\n{case}")
        };
        print!("| {title} |");
        for (database, present) in DATABASES.iter().zip(&functions) {
            let lacks = |function| ours.contains(function) && !present.contains(function);
            let sizes = if all().any(lacks) { 0 } else { 1 + usize::from(ours.contains('{')) };
            for size in 0..2 {
                let statements = [theirs, ours].map(|sql| statement(sql, size));
                let ratio = (size < sizes).then(|| ratio(server, database, &statements)).flatten();
                print!(" {} |", ratio.map_or(String::new(), |ratio| format!("{ratio:.2}×")));
            }
        }
        println!();
    }
}

fn statement(template: &str, size: usize) -> String {
    SIZES.iter().fold(template.into(), |sql, (name, values)| sql.replace(name, values[size]))
}

/// The second statement's median cost against the first's, if this server has what the first needs.
fn ratio(server: &Server, database: &str, statements: &[String; 2]) -> Option<f64> {
    let first_calls = statements[0].starts_with("/* first */");
    let mut db = server.connect_to(database);
    // Only PostgreSQL 18 has the functions for version 7 UUIDs.
    if statements[0].contains("uuid_extract") && db.int("SHOW server_version_num") < 180000 {
        return None;
    }
    for sql in statements {
        db.run(sql);
    }
    let runs = if first_calls {
        interleave(statements, 41, |sql| {
            [cost(&mut server.connect_to(database), sql, Duration::ZERO)]
        })
    } else {
        interleave(statements, ROUNDS, |sql| [cost(&mut db, sql, SPELL)])
    };
    Some(runs[1].against(&runs[0])[1])
}

/// The backend's CPU time for a statement, which is repeated until `spell` is over.
pub fn cost(db: &mut Db, sql: &str, spell: Duration) -> f64 {
    let pid = db.int("SELECT pg_backend_pid()");
    let (before, start, mut runs) = (cpu_seconds(pid), Instant::now(), 0);
    while runs == 0 || start.elapsed() < spell {
        db.run(sql);
        runs += 1;
    }
    db.notices();
    (cpu_seconds(pid) - before) / f64::from(runs)
}
