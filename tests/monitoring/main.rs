//! Runs the files in `contrib/` with the real postgres_exporter and promtool.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use harness::manual::{example, root};
use harness::*;

const PAGE: &str = "docs/operate/monitoring.md";
const QUERIES: &str = "contrib/snowflake_id_queries.yml";
const RULES: &str = "contrib/snowflake_id_alerts.yml";
const RULE_TESTS: &str = "tests/monitoring/alerts_test.yml";

fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn promtool(action: &str, file: impl AsRef<std::ffi::OsStr>) {
    output(Command::new("promtool").current_dir(root()).args([action, "rules"]).arg(file));
}

/// The words of a text that start with `prefix`.
fn words<'a>(text: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let all = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
    all.filter(|word| word.starts_with(prefix) && !word.contains(".yml")).collect()
}

/// What an exporter gave, as series and values. Each series has an `instance`, as in Prometheus.
struct Scrape(Vec<(String, f64)>);

impl Scrape {
    fn of(server: &Server, instance: &str, options: &[&str]) -> Self {
        let (port, queries) =
            (free_port(), server.write("snowflake_id_queries.yml", read(QUERIES)));
        let source = format!(
            "host={} dbname=postgres user=exporter sslmode=disable",
            server.dir().display()
        );
        let log = server.dir().join("exporter.log");
        let mut exporter = Daemon::start("prometheus-postgres-exporter", &log, |command| {
            command.env("DATA_SOURCE_NAME", source).args(options);
            command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
            command.arg(format!("--extend.query-path={}", queries.display()));
        });
        let mut text = None;
        wait_until("the exporter answers", || {
            exporter.assert_running();
            text = http(port, "GET /metrics", "");
            text.is_some()
        });
        let sample = |line: &str| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
            (format!("{name}{{instance=\"{instance}\",{labels}"), value.parse().unwrap())
        };
        let wanted =
            |line: &&str| line.starts_with("snowflake_id") || line.starts_with("pg_exporter_");
        Self(text.unwrap().lines().filter(wanted).map(sample).collect())
    }

    /// The value of the one series that has all of `parts` in its name and labels.
    #[track_caller]
    fn value(&self, parts: &[&str]) -> f64 {
        let matches = |series: &str| parts.iter().all(|part| series.contains(part));
        match self.0.iter().filter(|(series, _)| matches(series)).collect::<Vec<_>>()[..] {
            [(_, value)] => *value,
            _ => panic!("no single series has {parts:?} in {:#?}", self.0),
        }
    }
}

/// Asserts which alerts fire once these scrapes have stayed the same for 20 minutes.
#[track_caller]
fn assert_firing(scrapes: &[&Scrape], alerts: &[&str]) {
    let samples = scrapes.iter().flat_map(|scrape| &scrape.0);
    let input: String = samples
        .map(|(series, value)| format!("{{series: '{series}', values: {value}x20}}, "))
        .collect();
    let expected: String = alerts
        .iter()
        .map(|alert| format!("{{labels: '{{alertname=\"{alert}\"}}', value: 1}}, "))
        .collect();
    let test = format!(
        "rule_files: ['{}']
tests:
  - interval: 1m
    input_series: [{input}]
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{{alertstate=\"firing\"}})
        eval_time: 20m
        exp_samples: [{expected}]",
        root().join(RULES).display()
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, test).unwrap();
    promtool("test", file.path());
}

#[test]
fn each_rule_fires_and_stays_quiet_when_it_should() {
    promtool("check", RULES);
    promtool("test", RULE_TESTS);
    let rules = read(RULES);
    assert_eq!(words(&rules, "SnowflakeId"), words(&read(RULE_TESTS), "SnowflakeId"));
    assert_eq!(words(&rules, "SnowflakeId"), words(&read(PAGE), "SnowflakeId"));
}

#[test]
fn a_healthy_server_exports_all_that_the_rules_use_and_raises_nothing() {
    let primary = Server::new("snowflake_id.worker_id = 1");
    let mut db = primary.connect();
    db.run(&example(PAGE, "sql role"));
    db.run("CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    db.run("INSERT INTO orders SELECT FROM generate_series(1, 100)");
    primary.add_database("billing");
    let standby = primary.standby(Setup::new("snowflake_id.worker_id = 2"));

    let scrape = Scrape::of(&primary, "a", &[]);
    assert_eq!(scrape.value(&["pg_exporter_last_scrape_error"]), 0.0);
    assert_eq!(scrape.value(&["health_findings", "severity=\"error\""]), 0.0);
    assert_eq!(scrape.value(&["ids_issued_total"]), 100.0);
    let series: String = scrape.0.iter().map(|(series, _)| format!("{series}\n")).collect();
    let rules = read(RULES);
    assert_eq!(words(&rules, "snowflake_id_"), words(&series, "snowflake_id_"));
    assert_eq!(words(&read(PAGE), "snowflake_id_"), words(&series, "snowflake_id_"));
    assert!(words(&rules, "pg_").is_subset(&words(&series, "pg_")));

    let both = ["--auto-discover-databases", "--include-databases=postgres,billing"];
    let of_standby = Scrape::of(&standby, "b", &both);
    assert_eq!(of_standby.value(&["node_id=\"2\"", "\"standby\"", "datname=\"billing\""]), 1.0);
    assert_firing(&[&scrape, &of_standby, &Scrape::of(&primary, "a again", &both)], &[]);

    db.run("ALTER SYSTEM SET snowflake_id.worker_id = 2");
    db.run("SELECT pg_reload_conf()");
    wait_until("the reload", || db.run("SELECT snowflake_node_id()") == "2");
    let scrape = Scrape::of(&primary, "a", &[]);
    assert_firing(&[&scrape, &of_standby], &["SnowflakeIdNodeSharedByStandby"]);
    standby.promote();
    assert_firing(&[&scrape, &Scrape::of(&standby, "b", &[])], &["SnowflakeIdNodeOnTwoPrimaries"]);
}

#[test]
fn a_faulty_server_raises_alerts_with_the_extension_in_any_schema() {
    let mut server = Setup::new("snowflake_id.worker_id = 1").clock(0.0).init();
    server.start();
    let mut db = server.connect();
    db.run("CREATE SCHEMA ids; CREATE EXTENSION snowflake_id SCHEMA ids; SET search_path = ids");
    db.run(&example(PAGE, "sql role"));
    let blind = Scrape::of(&server, "a", &[]);
    assert_firing(&[&blind], &["SnowflakeIdQueriesFail", "SnowflakeIdMetricsAbsent"]);
    db.run(&example(PAGE, "sql schema"));

    db.nextval();
    server.set_clock(-HOUR);
    db.draw("snowflake_nextval()", 20_000);
    let waits = db.int("SELECT waits FROM snowflake_status");
    let registry = format!("snowflake_id.registry = 'host={} port=1'", server.dir().display());
    server.configure(&format!("snowflake_id.node_source = registry\n{registry}"));
    let scrape = Scrape::of(&server, "a", &[]);
    assert_eq!(scrape.value(&["code=\"claim_fails\"", "severity=\"error\""]), 1.0);
    assert_eq!(scrape.value(&["clock_rollbacks_total"]), 1.0);
    assert_eq!(scrape.value(&["waits_total"]), waits as f64);
    assert!((HOUR - 300.0..HOUR + 10.0).contains(&scrape.value(&["lead_seconds"])));
    assert_firing(
        &[&scrape],
        &["SnowflakeIdError", "SnowflakeIdWarning", "SnowflakeIdAheadOfClock"],
    );
}
