//! Seeded queries, whose rows and errors must be the same with `time_conditions` on and off.

mod shapes;

use fastrand::Rng;
use harness::*;

const QUERIES_PER_LAYOUT: u64 = 250;
const SHAPES_PER_LAYOUT: u64 = 200;

/// One that fills the positive IDs, two narrow ones, two of 64 bits, and one that outlasts `timestamptz`.
const LAYOUTS: [&str; 6] = [
    "twitter",
    "js53",
    "time=36 worker=10 sequence=14 unit=70ms epoch=2020-01-01T00:00:00.033Z",
    "discord",
    "mastodon",
    "time=60 sequence=4 epoch=2020-01-01",
];

/// `{c}` is a condition on the column `a.id`.
const QUERIES: [&str; 14] = [
    "SELECT a.id FROM plain a WHERE {c}",
    "SELECT a.id FROM parted a WHERE {c}",
    "SELECT a.id FROM both_tables a WHERE {c}",
    "SELECT a.id FROM barrier a WHERE {c}",
    "SELECT a.id FROM secured a WHERE {c}",
    "SELECT min(a.id) FROM plain a WHERE {c}",
    "SELECT a.id, b.n FROM plain a LEFT JOIN parted b ON a.n = b.n + 1 AND {c}",
    "SELECT a.id, b.n FROM plain b LEFT JOIN parted a ON a.n = b.n + 1 AND {c}",
    "SELECT a.id, b.n FROM plain b FULL JOIN parted a ON a.n = b.n + 9 AND {c}",
    "SELECT a.id, b.n FROM plain b LEFT JOIN both_tables a ON a.n = b.n + 9 WHERE {c} OR a.n IS NULL",
    "SELECT b.n FROM plain b LEFT JOIN plain a ON a.n = b.n AND {c} WHERE a.id IS NULL",
    "SELECT b.n FROM plain b WHERE NOT EXISTS (SELECT FROM parted a WHERE a.n = b.n AND {c})",
    "SELECT a.id, b.n, c.n FROM plain b LEFT JOIN plain a ON a.n = b.n + 9 LEFT JOIN parted c ON c.n = b.n AND {c}",
    "SELECT a.id, count(*) FROM parted a GROUP BY a.id HAVING {c}",
];

/// Fills the tables with nulls and the decodable IDs around the edges of ticks and of the layout.
/// Returns SQL for the times around those IDs.
fn create_tables(db: &mut Db, layout: &str) -> Vec<String> {
    db.run(&format!(
        "DROP SCHEMA IF EXISTS data CASCADE; CREATE SCHEMA data; SET search_path = data, public;
         CREATE FUNCTION decodes(id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
         BEGIN PERFORM snowflake_timestamp(id, '{layout}'); RETURN true;
         EXCEPTION WHEN data_exception THEN RETURN false; END $$;
         CREATE FUNCTION must(holds boolean) RETURNS boolean STABLE STRICT LANGUAGE plpgsql AS $$
         BEGIN ASSERT holds; RETURN true; END $$;
         CREATE TABLE plain AS
         WITH mark (id) AS (
             SELECT snowflake_min_id(ts, '{layout}')
             FROM unnest('{{-infinity, 2030-01-01Z, 2030-03-10 07:00Z, 2050-01-01Z, 294276-12-31Z}}'::timestamptz[]) AS ts
             UNION SELECT snowflake_max_id('infinity', '{layout}')
             UNION SELECT snowflake_id.first_timed_id('{layout}')
             UNION VALUES (-1::bigint << 63), (-1::bigint << 62), (-1)
         ), near AS (
             SELECT DISTINCT id::numeric + shift AS id FROM mark, unnest('{{-4194304, -1, 0, 1, 4194304}}'::int[]) AS shift
         )
         SELECT id::bigint, row_number() OVER (ORDER BY id)::int AS n FROM near
         WHERE CASE WHEN id BETWEEN -9223372036854775808 AND 9223372036854775807
                    THEN decodes(id::bigint) END;
         INSERT INTO plain VALUES (NULL, 0);
         CREATE INDEX ON plain (id);
         CREATE TABLE parted (n int, id bigint) PARTITION BY RANGE (id);
         CREATE TABLE negative PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (0);
         CREATE TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (snowflake_min_id('2030-01-01Z', '{layout}'));
         CREATE TABLE rest PARTITION OF parted DEFAULT;
         INSERT INTO parted SELECT n, id FROM plain;
         CREATE VIEW both_tables AS SELECT id, n FROM plain UNION ALL SELECT id, n FROM parted
                                    UNION ALL SELECT 5, 5;
         CREATE TABLE keyed (id bigint PRIMARY KEY, n int); INSERT INTO keyed SELECT * FROM plain WHERE n > 0;
         CREATE TABLE older (LIKE keyed INCLUDING INDEXES, CHECK (snowflake_timestamp(id, '{layout}') < '2030-01-01Z'));
         INSERT INTO older SELECT * FROM keyed WHERE (snowflake_timestamp(id, '{layout}') < '2030-01-01Z') IS NOT FALSE;
         CREATE VIEW checked AS TABLE older UNION ALL TABLE keyed;
         CREATE TABLE filters (kind text, val text); INSERT INTO filters VALUES ('since', '2030-01-01'), ('tag', 'red');
         CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM plain WHERE n % 3 > 0;
         CREATE TABLE secured (LIKE plain INCLUDING INDEXES); INSERT INTO secured TABLE plain;
         ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
         CREATE POLICY p ON secured USING (n % 3 = 0 OR snowflake_timestamp(id, '{layout}') > '2030-01-01Z');
         GRANT USAGE ON SCHEMA data TO PUBLIC; GRANT SELECT ON ALL TABLES IN SCHEMA data TO PUBLIC;
         ANALYZE plain, parted, secured, keyed, filters"
    ));
    let times = db.run(&format!(
        "SELECT DISTINCT quote_literal(at + shift * interval '1 microsecond')
         FROM plain, snowflake_timestamp(id, '{layout}') AS at, unnest('{{-1, 0, 1}}'::int[]) AS shift
         WHERE at IS NOT NULL ORDER BY 1"
    ));
    times.lines().map(String::from).collect()
}

/// Makes random conditions.
struct Conditions<'a> {
    rng: Rng,
    layout: &'a str,
    times: &'a [String],
}

impl Conditions<'_> {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn time(&mut self) -> String {
        let time = self.pick(self.times);
        match self.rng.u8(..12) {
            0 => self
                .pick(&[
                    "timestamptz 'infinity'",
                    "timestamptz '-infinity'",
                    "date 'infinity'",
                    "date '5874897-12-31'",
                    "timestamp '294276-12-31 23:59:59'",
                    "timestamptz '4713-01-01 BC'",
                    "(SELECT NULL::timestamptz)",
                    "now()",
                ])
                .into(),
            1 => format!("date {time}"),
            2 => format!("timestamp {time}"),
            3 | 4 => format!("(SELECT timestamptz {time})"),
            5 => format!("timestamptz {time} + (now() - now())"),
            6 | 7 => "$1".into(),
            _ => time,
        }
    }

    fn condition(&mut self, depth: u8) -> String {
        let call = format!("snowflake_timestamp(a.id, '{}')", self.layout);
        let operator = self.pick(&["<", "<=", "=", ">=", ">"]);
        match self.rng.u8(..if depth == 0 { 4 } else { 10 }) {
            0 | 1 => format!("{call} {operator} {}", self.time()),
            2 => format!("{} {operator} {call}", self.time()),
            3 => {
                let between = self.pick(&["BETWEEN", "NOT BETWEEN", "BETWEEN SYMMETRIC"]);
                format!("{call} {between} {} AND {}", self.time(), self.time())
            }
            4 | 5 => format!("({} AND {})", self.condition(depth - 1), self.condition(depth - 1)),
            6 => format!("({} OR {})", self.condition(depth - 1), self.condition(depth - 1)),
            // The comparison guards a call that fails wherever it is false.
            8 => {
                let comparison = format!("{call} {operator} {}", self.time());
                format!("({comparison} AND must({comparison}) OR a.id = 1)")
            }
            7 => format!("NOT ({})", self.condition(depth - 1)),
            _ => format!(
                "({}) IS {}",
                self.condition(depth - 1),
                self.pick(&["NULL", "NOT TRUE", "FALSE"])
            ),
        }
    }
}

/// The plan and the sorted rows of a query with one parameter, or its error.
fn run(
    db: &mut Db,
    setting: &str,
    query: &str,
    argument: &str,
) -> (String, Result<Vec<String>, String>) {
    db.run(&format!(
        "SET snowflake_id.time_conditions = {setting}; DEALLOCATE ALL; PREPARE q (timestamptz) AS {query}"
    ));
    let mut text = |sql| {
        db.try_text(sql).map_err(|error| error.as_db_error().expect(query).message().to_owned())
    };
    let (explain, execute) =
        (format!("EXPLAIN (COSTS off) EXECUTE q ({argument})"), format!("EXECUTE q ({argument})"));
    let plan = text(&explain).unwrap_or_default();
    let rows = text(&execute).map(|text| {
        let mut rows: Vec<String> = text.lines().map(String::from).collect();
        rows.sort();
        rows
    });
    (plan, rows)
}

/// Compares `count` queries for each layout. Over a third must be rewritten and return rows.
fn compare(
    server: &Server,
    layouts: &[&str],
    count: u64,
    make_query: fn(&mut Conditions) -> String,
) -> Db {
    let (mut admin, mut db) = (server.connect(), server.connect_as("app"));
    db.run("SET search_path = data, public");
    for (number, layout) in (0..).zip(layouts) {
        let times = create_tables(&mut admin, layout);
        let (mut rewritten_with_rows, mut errors) = (0, 0);
        for seed in number * count..(number + 1) * count {
            let mut random = Conditions { rng: Rng::with_seed(seed), layout, times: &times };
            db.run(&format!(
                "SET enable_seqscan = {}; SET plan_cache_mode = {}; SET TimeZone = '{}'",
                random.rng.bool(),
                random.pick(&["force_generic_plan", "force_custom_plan"]),
                random.pick(&["UTC", "America/New_York"]),
            ));
            let query = make_query(&mut random);
            let argument = if seed % 10 == 0 { "NULL".into() } else { random.pick(&times) };

            let (old_plan, expected) = run(&mut db, "off", &query, &argument);
            let (plan, rows) = run(&mut db, "on", &query, &argument);
            assert_eq!(rows, expected, "seed {seed}, $1 = {argument}: {query}\n{plan}");
            errors += u64::from(rows.is_err());
            rewritten_with_rows +=
                u64::from(plan != old_plan && rows.is_ok_and(|rows| !rows.is_empty()));
        }
        assert!(
            rewritten_with_rows > count / 3 && errors < count / 20,
            "{layout}: {rewritten_with_rows}, {errors}"
        );
    }
    db
}

/// Before version 18, `enable_seqscan = off` raises costs so far that every plan would be compiled.
const NO_JIT: &str = "jit = off";

#[test]
fn the_rewrite_changes_no_result_in_any_shape_of_query() {
    let layouts = ["twitter", "js53", "discord"];
    compare(&Server::new(NO_JIT), &layouts, SHAPES_PER_LAYOUT, |random| random.query(1));
}

#[test]
fn the_rewrite_changes_no_result_at_any_edge_of_a_layout() {
    let server = Server::new(NO_JIT);
    let mut db = compare(&server, &LAYOUTS, QUERIES_PER_LAYOUT, |random| {
        random.pick(&QUERIES).replace("{c}", &random.condition(2))
    });

    // An ID outside its layout has no time, and so is neither before nor after any.
    server.connect().run("INSERT INTO data.plain VALUES (-5, 100), (1::bigint << 53, 101)");
    db.run("SET plan_cache_mode = force_generic_plan");
    for operator in ["< $1", "< 'infinity'", "> $1 - interval '99 years'", "> '-infinity'"] {
        let query = format!(
            "SELECT n FROM plain WHERE n >= 100 AND snowflake_timestamp(id, 'js53') {operator}"
        );
        assert_eq!(run(&mut db, "on", &query, "'2100-01-01'").1, Ok(Vec::new()), "{query}");
    }
}
