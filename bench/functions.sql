-- The tables of functions.txt, for either edition.

CREATE EXTENSION pgcrypto;
CREATE SEQUENCE counter;
CREATE TABLE numbers (n integer PRIMARY KEY);
CREATE TABLE counted (id bigserial PRIMARY KEY, n integer);
CREATE TABLE keyed (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n integer);
CREATE TABLE imported (LIKE keyed INCLUDING ALL);

-- A row for each second, from a day in the past.
CREATE TABLE events (
    id bigint PRIMARY KEY DEFAULT snowflake_nextval(),
    at timestamptz NOT NULL,
    created_at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED);
CREATE INDEX ON events (at);
INSERT INTO events
SELECT snowflake_make(at, 1, 0), at
FROM generate_series(timestamptz '2026-06-01', '2026-06-01 05:33:19', '1 s') AS at;

CREATE TABLE ids_large AS
SELECT id, at, snowflake_to_base62(id) AS base62, snowflake_to_base32(id) AS base32,
       snowflake_to_uuid(id) AS v7
FROM events;
DO $$
BEGIN
    IF to_regproc('snowflake_to_objectid') IS NOT NULL THEN
        ALTER TABLE ids_large
            ADD objectid text GENERATED ALWAYS AS (snowflake_to_objectid(id)) STORED,
            ADD batch_id text GENERATED ALWAYS AS (snowflake_to_batch_id(id, 1, 2)) STORED;
    END IF;
END
$$;
CREATE TABLE ids_small AS TABLE ids_large LIMIT 1;

CREATE TABLE touched (n integer PRIMARY KEY, version bigint DEFAULT snowflake_nextval()) WITH (fillfactor = 30);
CREATE TABLE stamped (n integer PRIMARY KEY, updated_at timestamptz) WITH (fillfactor = 30);
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NEW.updated_at := now(); RETURN NEW; END $$;
CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON touched FOR EACH ROW EXECUTE FUNCTION snowflake_touch('version');
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION stamp();
INSERT INTO touched SELECT generate_series(1, 1000);
INSERT INTO stamped SELECT generate_series(1, 1000);

CREATE PROCEDURE partition_by_hand(parent text, days integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR day IN 1 .. days LOOP
        EXECUTE format('CREATE TABLE IF NOT EXISTS %I PARTITION OF %I FOR VALUES FROM (%s) TO (%s)',
                       parent || day, parent, day, day + 1);
    END LOOP;
END
$$;
CREATE PROCEDURE widen_by_hand(tables integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR n IN 1 .. tables LOOP
        EXECUTE format('ALTER TABLE many_%s ALTER id TYPE bigint, ALTER id SET DEFAULT 0', n);
    END LOOP;
END
$$;

SELECT format('CREATE TABLE %s (LIKE keyed INCLUDING ALL) PARTITION BY RANGE (id)', name)
FROM unnest('{bare, parted_small, parted_large, by_hand_small, by_hand_large}'::text[]) AS name
UNION ALL
SELECT format('CREATE TABLE %s (id serial PRIMARY KEY, n integer); '
              'INSERT INTO %1$s (n) SELECT generate_series(1, %s)', name, rows)
FROM (VALUES ('serial_small', 1), ('serial_large', 20000), ('adopted_small', 1), ('adopted_large', 20000)
      UNION ALL SELECT 'many_' || generate_series(1, 30), 1) AS made (name, rows) \gexec
SELECT snowflake_adopt_all('{adopted_small, adopted_large}');
VACUUM ANALYZE;
