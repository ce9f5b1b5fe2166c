//! `snowflake_partition()`: which partitions it drops, and which it keeps for lack of evidence.

use harness::*;

use crate::partition::{add_by_hand, create_table, names, server_at};

const UNDROPPED: &str =
    "SELECT severity, object FROM snowflake_health() WHERE code = 'partition_not_dropped'";

const OVERDUE: &str =
    "SELECT object FROM snowflake_health() WHERE code = 'partition_overdue' ORDER BY 1";

/// Calls the function, and returns what it drops or fails to drop.
fn drops(db: &mut Db, arguments: &str) -> String {
    db.run(&format!(
        "SELECT line FROM snowflake_partition({arguments}) AS line WHERE line ~* 'drop '"
    ))
}

#[test]
fn a_partition_is_dropped_once_all_of_its_period_is_old_enough() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    db.run("CREATE TABLE unsigned PARTITION OF t FOR VALUES FROM (-1000) TO (0)");
    db.run("SELECT snowflake_partition('t', '1 day', '4 days'); INSERT INTO t DEFAULT VALUES");
    let keeping = |keep: &str| format!("'t', '1 day', '0', {keep}");

    server.freeze_clock("2040-01-13 23:59:59");
    assert_eq!(drops(&mut db, &keeping("'3 days'")), "");
    server.freeze_clock("2040-01-14 00:00:00");
    db.run("INSERT INTO t DEFAULT VALUES");
    assert_eq!(drops(&mut db, &keeping("'10000 years'")), "");
    let first = "DROP TABLE public.t_20400110;";
    assert_eq!(drops(&mut db, &keeping("'3 days', dry_run => true")), first);
    db.expect("SELECT count(*) FROM t", "2");
    assert_eq!(drops(&mut db, &keeping("'3 days'")), first);
    db.expect("SELECT count(*) FROM t", "1");
    drops(&mut db, &keeping("'0'"));
    assert_eq!(names(&mut db, "t"), "t_20400114 unsigned");
}

#[test]
fn a_partition_that_can_hold_rows_without_a_time_is_never_dropped() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    for (layout, old_end) in [("twitter", "1e15"), ("js53", "1e12")] {
        let day = |day: u8| format!("snowflake_min_id('2040-01-{day}', '{layout}')");
        db.run(&format!(
            "CREATE TABLE t (id bigserial PRIMARY KEY) PARTITION BY RANGE (id);
             CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO (0);
             CREATE TABLE t_2 PARTITION OF t FOR VALUES FROM (0) TO ({});
             CREATE TABLE t_old PARTITION OF t FOR VALUES FROM ({0}) TO ({});
             CREATE TABLE t_now PARTITION OF t FOR VALUES FROM ({1}) TO ({});
             INSERT INTO t VALUES (DEFAULT), (4000000000);
             SELECT snowflake_adopt('t', layout => '{layout}')",
            day(1),
            day(2),
            day(11),
        ));
        let call = "'t', '1 day', '0', keep => '7 days'";
        assert_eq!(drops(&mut db, call), "DROP TABLE public.t_old;");
        db.expect("SELECT count(*) FROM t", "2");

        db.run(&format!(
            "DROP TABLE t_1, t_2;
             CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO ({old_end})"
        ));
        assert_eq!(drops(&mut db, call), "");
        db.run("DROP TABLE t");
    }
}

#[test]
fn bounds_of_another_layout_are_not_read_as_old() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    // In pgedge, the bounds of snowid's days are those of the days a year before.
    for (before, after) in [("js53", "twitter"), ("snowid", "pgedge"), ("js53", "mastodon")] {
        let bound = |day: &str, layout: &str| format!("snowflake_min_id('{day}', '{layout}')");
        db.run(&format!(
            "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval('{before}')) PARTITION BY RANGE (id);
             SELECT snowflake_partition('t', '1 day', '0');
             CREATE TABLE by_hand PARTITION OF t FOR VALUES FROM ({}) TO ({});
             INSERT INTO t VALUES (DEFAULT), ({0});
             ALTER TABLE t ALTER id SET DEFAULT snowflake_nextval('{after}')",
            bound("2040-01-09", before),
            bound("2040-01-10", before),
        ));
        let call = "'t', '1 day', '0', keep => '90 days'";
        assert_eq!(drops(&mut db, call), "", "{before} to {after}");

        // With the gap filled, the bounds alone must show it.
        db.run(&format!(
            "CREATE TABLE filler PARTITION OF t FOR VALUES FROM ({}) TO ({})",
            bound("2040-01-11", before),
            bound("2040-01-10", after),
        ));
        db.notices();
        assert_eq!(drops(&mut db, call), "", "{before} to {after}");
        let doubt = format!("the bounds may be in another layout than \"{after}\"");
        assert_eq!(db.notices(), format!("keeping partition public.by_hand: {doubt}"));
        assert_eq!(
            db.run(&format!("SELECT snowflake_partition({call})")).matches(&doubt).count(),
            2
        );
        db.expect("INSERT INTO t DEFAULT VALUES; SELECT count(*) FROM t", "3");
        db.run("DROP TABLE t");
    }
}

#[test]
fn partitions_made_by_hand_expire_too() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    add_by_hand(&mut db, "t_2030", "2030-01-01 00:00+14", "2031-01-01");
    add_by_hand(&mut db, "odd", "2039-03-04 05:06:07.089", "2039-04-05 06:07:08.09");
    add_by_hand(&mut db, "t_2039_06", "2039-06-01", "2039-07-01");
    add_by_hand(&mut db, "recent", "2039-07-01", "2040-02-01");
    drops(&mut db, "'t', '1 month', keep => '6 months'");
    assert_eq!(names(&mut db, "t"), "recent");
}

#[test]
fn a_clock_that_is_a_year_ahead_loses_no_row() {
    let mut server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    // The partitions that were made ahead, or the new one's past, would each outweigh these keeps.
    let tables = [
        ("daily", "'1 day', keep => '3 days'"),
        ("monthly", "'1 month', '3 months', keep => '5 days'"),
        ("endless", "'1 day', keep => '5 days'"),
        ("yearly", "'1 year', keep => '5 days'"),
    ];
    let maintain = |db: &mut Db| {
        let dropped = tables.map(|(table, rest)| drops(db, &format!("'{table}', {rest}")));
        for (table, _) in tables {
            db.run(&format!("INSERT INTO {table} DEFAULT VALUES"));
        }
        dropped
    };
    tables.iter().for_each(|(table, _)| create_table(&mut db, table));
    maintain(&mut db);
    db.run("CREATE TABLE rest PARTITION OF endless FOR VALUES FROM (snowflake_min_id('2040-01-18')) TO (MAXVALUE)");

    server.kill();
    server.freeze_clock("2041-01-10 12:00:00");
    server.start();
    let mut db = server.connect();
    for time in ["2041-01-10 12:00:00", "2041-01-10 13:00:00", "2041-01-13 11:00:00"] {
        server.freeze_clock(time);
        assert_eq!(maintain(&mut db), [""; 4], "{time}");
        assert!(db.notices().contains("public.daily was not in use does not count toward keep"));
    }

    // Once the tables have been in use for that long again, the rows are old whatever the date is.
    server.freeze_clock("2041-01-16 13:00:00");
    let firsts = ["daily_20400110", "monthly_204001", "endless_20400110", "yearly_2040"];
    for (dropped, first) in maintain(&mut db).iter().zip(firsts) {
        assert!(dropped.starts_with(&format!("DROP TABLE public.{first};")), "{dropped}");
    }
}

#[test]
fn a_clock_that_is_past_the_layouts_end_loses_no_row() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    db.run("SELECT snowflake_partition('t', '1 day'); INSERT INTO t DEFAULT VALUES");
    server.freeze_clock("2040-01-11 12:00:00");
    db.run("INSERT INTO t DEFAULT VALUES");
    server.freeze_clock("2099-01-01 00:00:00");
    assert_eq!(drops(&mut db, "'t', '1 day', keep => '90 days'"), "");
}

#[test]
fn time_before_and_after_a_pause_adds_up() {
    let server = server_at("2040-01-01 00:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    let mut visit = |day: &str| {
        server.freeze_clock(&format!("2040-{day} 00:00:00"));
        let dropped = drops(&mut db, "'t', '1 day', '3 days', keep => '4 days'");
        db.run("INSERT INTO t DEFAULT VALUES");
        dropped
    };
    // Two days pass between the end of the first partition and the pause.
    for day in ["01-01", "01-04", "03-01", "03-02"] {
        assert_eq!(visit(day), "", "{day}");
    }
    assert_eq!(visit("03-03"), "DROP TABLE public.t_20400101;");
    assert_eq!(visit("03-04"), "DROP TABLE public.t_20400102;");
}

#[test]
fn a_failed_drop_is_reported_and_stops_nothing_else() {
    let server = server_at("2040-01-10 12:00:00");
    let (mut admin, mut db) = (server.connect(), server.connect_as("owner"));
    admin.run("GRANT CREATE ON SCHEMA public TO owner");
    create_table(&mut db, "t");
    db.run(
        "SELECT snowflake_partition('t', '1 day', '5 days');
         CREATE TABLE child (parent bigint REFERENCES t);
         INSERT INTO t DEFAULT VALUES; INSERT INTO child TABLE t;
         CREATE VIEW report AS TABLE t_20400111",
    );
    let call = "'t', '1 day', '1 day', keep => '2 days'";

    server.freeze_clock("2040-01-15 12:00:00");
    db.run("INSERT INTO t DEFAULT VALUES");
    let lines = drops(&mut db, call);
    let lines: Vec<&str> = lines.lines().collect();
    let failed = "-- could not drop expired partition public.";
    assert!(lines[0].starts_with(&format!("{failed}t_20400110: removing partition")), "{lines:?}");
    assert!(lines[1].starts_with(&format!("{failed}t_20400111: cannot drop table")), "{lines:?}");
    assert_eq!(lines[2..], ["DROP TABLE public.t_20400112;"]);
    assert_eq!(db.notices(), format!("{}\n{}", &lines[0][3..], &lines[1][3..]));
    let left = "t_20400113 t_20400114 t_20400115 t_20400116";
    assert_eq!(names(&mut db, "t"), format!("t_20400110 t_20400111 {left}"));
    admin.expect(UNDROPPED, "warning|public.t_20400110\nwarning|public.t_20400111");

    // The next call tries again, although a gap now follows them.
    db.run("DELETE FROM child");
    assert!(drops(&mut db, call).starts_with("DROP TABLE public.t_20400110;\n--"));
    admin.expect(UNDROPPED, "warning|public.t_20400111");
    let dump = output(server.tool("pg_dump").args(["--schema-only", "postgres"]));
    assert!(dump.contains("t_20400111") && !dump.contains("IS 'snowflake_failed_drops"));

    // The finding ends when the partition is no longer expired, or no longer a partition.
    assert_eq!(drops(&mut db, "'t', '1 day', '1 day', keep => '9 days'"), "");
    admin.expect(UNDROPPED, "");
    drops(&mut db, "'t', '1 day', '1 day', keep => '1 day'");
    admin.expect(UNDROPPED, "warning|public.t_20400111");
    db.run("ALTER TABLE t DETACH PARTITION t_20400111");
    admin.expect(UNDROPPED, "");
}

#[test]
fn the_partition_with_the_newest_row_is_never_dropped() {
    let server = server_at("2040-01-09 12:00:00");
    let (mut admin, mut db) = (server.connect(), server.connect_as("owner"));
    admin.run("GRANT CREATE ON SCHEMA public TO owner");
    let tables = ["hidden", "t"];
    for table in tables {
        create_table(&mut db, table);
        db.run(&format!("SELECT snowflake_partition('{table}', '1 day', '9 days')"));
    }
    let insert = "INSERT INTO t DEFAULT VALUES; INSERT INTO hidden DEFAULT VALUES";
    db.run(insert);
    server.freeze_clock("2040-01-10 12:00:00");
    db.run(insert);
    // Neither a row that is dated in the future nor a policy may mislead the call.
    db.run(
        "INSERT INTO t VALUES (snowflake_min_id('2040-01-17'));
         ALTER TABLE hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY tenant ON hidden USING (id = current_setting('app.tenant')::bigint)",
    );

    server.freeze_clock("2040-01-15 12:00:00");
    for table in tables {
        db.expect(
            &format!("SELECT snowflake_partition('{table}', '1 day', '0', keep => '3 days')"),
            &format!(
                "DROP TABLE public.{table}_20400109;\nDROP TABLE public.{table}_20400111;\n\
                 -- kept partition public.{table}_20400110: \
                 it holds the table's newest row, so the clock may be wrong"
            ),
        );
    }
    admin.expect(OVERDUE, "public.hidden_20400110\npublic.t_20400110");
}

#[test]
fn an_old_partition_that_is_kept_is_reported_with_the_statement_to_run() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "t");
    add_by_hand(&mut db, "t_2024", "2024-01-01", "2025-01-01");
    db.run(
        "CREATE TABLE first PARTITION OF t FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2024-01-01'));
         CREATE TABLE child (parent bigint REFERENCES t)",
    );
    let call = "SELECT snowflake_partition('t', '1 day', keep => '90 days')";
    db.run(call);
    db.expect(
        call,
        "-- kept partition public.first: it can hold IDs that have no time\n\
         -- kept partition public.t_2024: time in which public.t was not in use does not count toward keep",
    );
    db.expect(OVERDUE, "public.first\npublic.t_2024");
    let statements = db.run(
        "SELECT split_part(hint, 'run: ', 2) FROM snowflake_health() WHERE object = 'public.t_2024'",
    );
    db.expect(&format!("{statements} {OVERDUE}"), "public.first");
    db.expect(&format!("SELECT snowflake_partition('t', '1 day'); {OVERDUE}"), "");
}

#[test]
fn rows_that_are_partitioned_by_a_reference_expire_only_with_what_they_reference() {
    let server = server_at("2040-01-10 12:00:00");
    let mut db = server.connect();
    create_table(&mut db, "orders");
    create_table(&mut db, "posts");
    db.run(
        "CREATE TABLE users (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
         CREATE TABLE lines (id bigint REFERENCES orders) PARTITION BY RANGE (id);
         CREATE TABLE comments (id bigint REFERENCES posts) PARTITION BY RANGE (id);
         CREATE TABLE profiles (id bigint PRIMARY KEY DEFAULT snowflake_nextval() REFERENCES users)
             PARTITION BY RANGE (id);
         CREATE TABLE visits (id bigint REFERENCES profiles) PARTITION BY RANGE (id)",
    );
    let round = |db: &mut Db| {
        db.run("SELECT snowflake_partition('posts', '1 day')");
        let referring = ["visits", "profiles", "comments", "lines"]
            .map(|table| drops(db, &format!("'{table}', '1 day', keep => '2 days'")));
        let dropped = referring.concat() + &drops(db, "'orders', '1 day', keep => '4 days'");
        for (key, references) in [
            ("orders", &["lines"][..]),
            ("posts", &["comments"]),
            ("users", &["profiles", "visits"]),
        ] {
            let id = db.int(&format!("INSERT INTO {key} DEFAULT VALUES RETURNING id"));
            for table in references {
                db.run(&format!("INSERT INTO {table} VALUES ({id})"));
            }
        }
        dropped
    };
    round(&mut db);
    for day in ["12", "13", "14"] {
        server.freeze_clock(&format!("2040-01-{day} 12:00:00"));
        assert_eq!(round(&mut db), "", "{day}");
    }
    server.freeze_clock("2040-01-15 12:00:00");
    db.run("INSERT INTO orders DEFAULT VALUES");
    assert_eq!(
        round(&mut db),
        "DROP TABLE public.lines_20400110;DROP TABLE public.orders_20400110;"
    );
    assert!(db.notices().contains("rows in public.users, which are not known to have expired"));
}

#[test]
fn row_security_does_not_let_a_referenced_row_be_dropped() {
    let server = server_at("2040-01-10 12:00:00");
    let (mut admin, mut db) = (server.connect(), server.connect_as("owner"));
    admin.run("GRANT CREATE ON SCHEMA public TO owner");
    create_table(&mut db, "t");
    db.run(
        "CREATE TABLE child (parent bigint REFERENCES t);
         ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         SELECT snowflake_partition('t', '1 day')",
    );
    admin.run("INSERT INTO t DEFAULT VALUES; INSERT INTO child TABLE t");
    server.freeze_clock("2040-01-13 12:00:00");
    admin.run("INSERT INTO t DEFAULT VALUES");
    let call = "'t', '1 day', keep => '2 days'";
    assert!(drops(&mut db, call).contains("violates foreign key"));
    db.run("ALTER TABLE child ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    assert!(drops(&mut db, call).contains("affected by row-level security"));
    db.run("ALTER TABLE child NO FORCE ROW LEVEL SECURITY; DELETE FROM child");
    assert_eq!(drops(&mut db, call), "DROP TABLE public.t_20400110;");
}
