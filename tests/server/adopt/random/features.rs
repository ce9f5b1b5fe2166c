//! The parts of which the random schemas are made.
//!
//! `{orders}` has the key `{id}`, which `{ref}` of `{lines}` references; both tables have a `note`.
//! `{int}` and `{ints}` are types that adoption widens. It is told to widen what has "loose" in its
//! name, and to keep narrow what has "legacy".

pub struct Feature {
    pub setup: &'static str,
    /// Runs after the common workload, and shows no new key.
    pub check: &'static str,
    /// The first version of PostgreSQL that has it.
    pub since: i64,
}

const fn feature(setup: &'static str, check: &'static str) -> Feature {
    Feature { setup, check, since: 15 }
}

const fn from_18(setup: &'static str, check: &'static str) -> Feature {
    Feature { setup, check, since: 18 }
}

/// What both forms of adoption must carry over.
pub const FEATURES: &[Feature] = &[
    feature(
        "CREATE VIEW totals WITH (security_barrier) AS
             SELECT o.{id}, o.note, count(l.note) AS n FROM {orders} o LEFT JOIN {lines} l ON l.{ref} = o.{id} GROUP BY o.{id};
         CREATE VIEW busy AS SELECT * FROM totals WHERE n > 0;
         COMMENT ON VIEW busy IS 'it''s busy'; GRANT SELECT (note, n) ON busy TO app",
        "SET ROLE app; SELECT note, n FROM busy ORDER BY 1; RESET ROLE",
    ),
    feature(
        "CREATE MATERIALIZED VIEW listed WITH (fillfactor = 70) AS SELECT {id}, note FROM {orders};
         CREATE UNIQUE INDEX listed_key ON listed ({id})",
        "REFRESH MATERIALIZED VIEW CONCURRENTLY listed; SELECT note FROM listed ORDER BY {id}",
    ),
    feature(
        "CREATE VIEW inbox AS SELECT {ref} AS target, note FROM {lines};
         CREATE RULE twice AS ON INSERT TO inbox DO INSTEAD (
             INSERT INTO {lines} ({ref}, note) VALUES (NEW.target, 'first'); INSERT INTO {lines} ({ref}, note) VALUES (NEW.target, 'second'))",
        "INSERT INTO inbox SELECT max({id}) FROM {orders}; SELECT count(*) FROM inbox",
    ),
    feature(
        "CREATE TABLE secrets (about {int} REFERENCES {orders}, body text); INSERT INTO secrets VALUES (1, 'odd'), (2, 'even');
         ALTER TABLE secrets ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON secrets TO app USING (about <> 1);
         GRANT SELECT (about, body) ON secrets TO app",
        "SET ROLE app; SELECT body FROM (SELECT * FROM secrets) AS every_column; RESET ROLE",
    ),
    feature(
        "CREATE TABLE moves (what text);
         CREATE FUNCTION log_move() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO moves VALUES (NEW.note); RETURN NULL; END';
         CREATE TRIGGER moved AFTER UPDATE OF {ref} ON {lines} FOR EACH ROW WHEN (OLD.{ref} <> NEW.{ref}) EXECUTE FUNCTION log_move();
         CREATE TRIGGER touched AFTER UPDATE ON {lines} FOR EACH ROW EXECUTE FUNCTION log_move();
         ALTER TABLE {lines} ENABLE ALWAYS TRIGGER moved; COMMENT ON TRIGGER moved ON {lines} IS 'a trigger'",
        "SELECT count(*) FROM moves",
    ),
    feature(
        "CREATE FUNCTION is_fine({id} numeric, other text) RETURNS boolean IMMUTABLE RETURN $1 > 0;
         ALTER TABLE {orders} ADD CONSTRAINT fine CHECK (is_fine({id} => {id}, other => '1'::interval day::text))",
        "",
    ),
    feature(
        "ALTER TABLE {lines} ADD shout text GENERATED ALWAYS AS (upper(note)) STORED CHECK (shout <> '')",
        "SELECT max(shout) FROM {lines}",
    ),
    feature(
        "CREATE INDEX odd ON {lines} (({ref} / 10) DESC, note) INCLUDE ({ref}) WITH (fillfactor = 60) WHERE {ref} > 3;
         ALTER INDEX odd ALTER 1 SET STATISTICS 7; COMMENT ON INDEX odd IS 'an index';
         CREATE INDEX hashed ON {lines} USING hash ({ref})",
        "",
    ),
    feature(
        "CREATE UNIQUE INDEX own ON {orders} ({id} DESC); ALTER TABLE {orders} CLUSTER ON own, REPLICA IDENTITY USING INDEX own;
         ALTER TABLE {lines} ALTER {ref} SET STATISTICS 9, ALTER {ref} SET (n_distinct = 5), ALTER {ref} SET DEFAULT 1;
         COMMENT ON COLUMN {orders}.{id} IS 'the key'",
        "INSERT INTO {lines} (note) VALUES ('default') RETURNING {ref}",
    ),
    feature(
        "ALTER TABLE {orders} ADD parent {int} REFERENCES {orders} ON DELETE SET NULL; UPDATE {orders} SET parent = 35 WHERE {id} < 4",
        "SELECT count(parent) FROM {orders}",
    ),
    feature(
        "CREATE TABLE pairs (note text, target {int},
                             FOREIGN KEY (note, target) REFERENCES {orders} (note, {id}) ON DELETE SET NULL (target));
         INSERT INTO pairs VALUES ('order 35', 35), ('order 1', 1)",
        "SELECT note, target FROM pairs ORDER BY 1",
    ),
    feature(
        "CREATE TABLE details (owner {int} PRIMARY KEY REFERENCES {orders}); CREATE TABLE remarks (detail {int} REFERENCES details);
         CREATE TABLE unchecked (target bigint); INSERT INTO unchecked VALUES (999);
         ALTER TABLE unchecked ADD FOREIGN KEY (target) REFERENCES {orders} NOT VALID",
        "INSERT INTO details SELECT max({id}) FROM {orders}; INSERT INTO remarks SELECT owner FROM details",
    ),
    feature(
        "CREATE TABLE baskets (loose {ints}, legacy_order_id int); CREATE INDEX ON baskets USING gin (loose);
         ALTER TABLE baskets ALTER loose SET STORAGE EXTERNAL, ALTER loose SET COMPRESSION pglz;
         INSERT INTO baskets SELECT array_agg(n), 1 FROM generate_series(1, 3000) AS n",
        "INSERT INTO baskets (loose) SELECT array_agg({id}) FROM {orders}; SELECT cardinality(loose) FROM baskets ORDER BY 1",
    ),
    from_18(
        "CREATE TABLE strays (target {int} CONSTRAINT named NOT NULL CONSTRAINT positive CHECK (target > 0) NOT ENFORCED,
                              FOREIGN KEY (target) REFERENCES {orders} DEFERRABLE NOT ENFORCED);
         INSERT INTO strays VALUES (-1)",
        "INSERT INTO strays VALUES (-2); SELECT sum(target) FROM strays",
    ),
];

/// What an adoption may refuse, if it names this object. Otherwise it must carry that over too.
pub const HAZARDS: &[(&str, Feature)] = &[
    (
        "archive",
        feature(
            "CREATE TYPE wrapper AS (item {orders}); CREATE TABLE archive (items wrapper[]);
             INSERT INTO archive SELECT array_agg(ROW(o)::wrapper) FROM {orders} o",
            "SELECT (items[1]).item.{id} FROM archive",
        ),
    ),
    (
        "padded",
        feature(
            "CREATE VIEW padded AS SELECT lpad({id}::text, 10, '0') AS code FROM {orders}",
            "SELECT count(*) FROM padded JOIN {orders} ON code::bigint = {id}",
        ),
    ),
    (
        "matched",
        feature(
            "CREATE TABLE mails (mail off_path.citext, target {int} REFERENCES {orders}); INSERT INTO mails VALUES ('A', 1), ('a', 2);
             SET search_path = s, public, off_path;
             CREATE VIEW matched AS SELECT a.target FROM mails a JOIN mails b USING (mail); SET search_path = s, public",
            "SELECT count(*) FROM matched",
        ),
    ),
    (
        "history",
        feature(
            "CREATE TABLE history (LIKE {orders});
             CREATE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO history SELECT NEW.*; RETURN NULL; END';
             CREATE TRIGGER kept AFTER INSERT ON {orders} FOR EACH ROW EXECUTE FUNCTION keep_history()",
            "SELECT history.note FROM history JOIN {orders} USING ({id})",
        ),
    ),
    (
        "take_lock",
        feature(
            "CREATE FUNCTION take_lock() RETURNS trigger LANGUAGE plpgsql AS
                 $$ DECLARE n integer := NEW.{id}; BEGIN PERFORM pg_advisory_xact_lock(1, n); RETURN NULL; END $$;
             CREATE TRIGGER locked AFTER INSERT ON {orders} FOR EACH ROW EXECUTE FUNCTION take_lock()",
            "",
        ),
    ),
    (
        "stamps",
        feature(
            "CREATE TABLE stamps (target bigint DEFAULT currval(pg_get_serial_sequence($t${orders}$t$, $t${unquoted id}$t$)))",
            "INSERT INTO stamps DEFAULT VALUES; SELECT note FROM stamps JOIN {orders} ON {id} = target",
        ),
    ),
    (
        "no_root",
        feature(
            "SET search_path = s, public, off_path;
             CREATE TABLE logins (target {int} REFERENCES {orders}, login citext);
             CREATE UNIQUE INDEX no_root ON logins (target) WHERE login IS DISTINCT FROM 'root'; SET search_path = s, public",
            "INSERT INTO logins VALUES (1, 'ROOT'), (1, 'Root')",
        ),
    ),
    ("paired", feature("CREATE STATISTICS paired ON {ref}, note FROM {lines}", "")),
    (
        "prices",
        from_18(
            "CREATE TABLE prices (target {int} REFERENCES {orders}, valid daterange, PRIMARY KEY (target, valid WITHOUT OVERLAPS));
             CREATE TABLE sale_prices (target {int}, valid daterange, FOREIGN KEY (target, PERIOD valid) REFERENCES prices)",
            "INSERT INTO prices SELECT max({id}), '[2020-01-01,)' FROM {orders}; INSERT INTO sale_prices TABLE prices",
        ),
    ),
];
