-- snowflake_backdate(), which gives an imported row an ID with the row's own time.
--
-- The ID has the node number of the column's default, which keeps it apart from other servers' IDs.
-- On this server, four things could have the same ID:
--
-- 1. A row of the table. Each ID is looked up among the latest rows, without row security.
-- 2. An earlier call in this transaction. Each is recorded, and no savepoint undoes that.
-- 3. Another import. Imports into one table take turns, and each sees the rows of the one before.
-- 4. The generator, later or in a transaction that is still open. Only ticks below the watermark
--    are used, and the generator itself serves any later time.

-- What a statement finds out once about the column that it imports into. A tick has tick_size
-- values. This node's IDs are those from first_offset to last_offset above its start, "step" apart.
CREATE TYPE snowflake_id.import AS (
    began timestamptz,
    layout snowflake_layout,
    starts timestamptz,
    tick_size bigint,
    first_offset bigint,
    last_offset bigint,
    step bigint,
    watermark bigint,
    draw_query text,
    col name,
    stored text
);

-- Finds the column that an import fills, the topmost table that shows its rows, its default, and the
-- number of values in a tick.
CREATE FUNCTION snowflake_id.import_key(
    tbl regclass, named name,
    OUT root regclass, OUT col name, OUT expression text, OUT layout snowflake_layout,
    OUT tick_size bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    candidates bigint;
    parents regclass[];
BEGIN
    root := coalesce(pg_partition_root(tbl), tbl);
    -- If no column is named, those of the primary key come before the others.
    SELECT min(attname::text), min(pg_get_expr(tree, 0)), min(call.layout::text), count(*)
    INTO col, expression, layout, candidates
    FROM pg_attribute
    JOIN pg_class ON pg_class.oid = attrelid AND relkind IN ('r', 'p')
    JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN pg_constraint ON (conrelid, contype) = (attrelid, 'p')
    CROSS JOIN coalesce(adbin, typdefaultbin) AS tree
    JOIN snowflake_id.generator_calls(tree) AS call ON bare
    WHERE attrelid = root AND coalesce(attname = named, attnum = ANY (conkey), true);

    IF candidates <> 1 AND named IS NULL THEN
        PERFORM snowflake_id.refuse('55000', 'backdate an ID for ' || tbl,
            format('%s columns of its key have a snowflake default', candidates),
            'Name a column that has such a default: col => ''id''. '
            'For a serial key, run snowflake_adopt() first. For a view, name its table.');
    ELSIF layout IS NULL THEN
        PERFORM snowflake_id.refuse('55000', 'backdate an ID for ' || tbl,
            format('the default of column %I does not tell its layout', coalesce(named, col)),
            'Make the default a plain call such as snowflake_nextval(''js53'').');
    END IF;
    -- An inheritance parent shows the rows of all its children, which must not share an ID.
    LOOP
        parents := ARRAY(SELECT inhparent FROM pg_inherits
                         JOIN pg_attribute ON (attrelid, attname) = (inhparent, col) WHERE inhrelid = root);
        EXIT WHEN parents = '{}';
        PERFORM snowflake_id.refuse('55000', 'backdate an ID for ' || tbl,
            format('%s inherits column %I from several tables', root, col),
            'Name the parent table within which the ID must be unique.')
        WHERE cardinality(parents) > 1;
        root := parents[1];
    END LOOP;
    tick_size := @extschema@.snowflake_max_id(snowflake_id.layout_epoch(layout), layout) + 1;
END
$$;

-- Creates a view of the IDs that an import must avoid, which lasts until the commit.
--
-- The caller may have no right to read the table, or may see only some rows. A view reads with its
-- owner's rights, but runs the table's functions, such as those of an index, with the reader's. So
-- this function runs no query on the table itself. The view shows what snowflake_backdate() gives
-- away in any case: the IDs of one tick, to a role that may insert.
CREATE FUNCTION snowflake_id.create_import_view(tbl regclass, col name, view_name name)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT record := snowflake_id.import_key(tbl, col);
BEGIN
    IF NOT has_column_privilege(key.root, key.col, 'SELECT') OR row_security_active(key.root) THEN
        PERFORM snowflake_id.refuse('42501', 'backdate an ID for ' || tbl,
            format('neither you nor role %I, which installed snowflake_id, can see all of its IDs',
                   current_user),
            'Give one of the two SELECT on the column. If row security applies to that role, '
            'give it BYPASSRLS, or import as the table''s owner with NO FORCE ROW LEVEL SECURITY.');
    END IF;
    -- DISTINCT keeps the view read-only, whatever default privileges grant. Only a table can be
    -- dropped on commit, so the view names one, and goes with it.
    EXECUTE format($view$
        CREATE TEMPORARY TABLE %6$I () ON COMMIT DROP;
        CREATE TEMPORARY VIEW %1$I WITH (security_barrier) AS
        SELECT DISTINCT %3$I FROM %2$s
        WHERE %3$I >= current_setting('snowflake_import.tick')::bigint
          AND %3$I < current_setting('snowflake_import.tick')::bigint + %4$s
          AND has_column_privilege(%5$L::regclass, %3$L, 'INSERT')
          AND NOT EXISTS (TABLE pg_temp.%6$I LIMIT 0);
        GRANT SELECT ON pg_temp.%1$I TO PUBLIC
    $view$, view_name, key.root, key.col, key.tick_size, tbl, view_name || '_end');
END
$$;

-- Checks that the caller may import into a column, waits for its turn, and describes the column.
CREATE FUNCTION snowflake_id.begin_import(tbl regclass, spelling name, is_first boolean)
RETURNS snowflake_id.import LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key record;
    import snowflake_id.import;
    view_name name;
    drawn bigint;
    node integer;
    sequences integer;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl', num_nulls(tbl));
    key := snowflake_id.import_key(tbl, snowflake_id.find_column(tbl, spelling));
    IF NOT has_column_privilege(tbl, key.col, 'INSERT') THEN
        PERFORM snowflake_id.refuse('42501', 'backdate an ID for ' || tbl,
            format('role %I may not insert into column %I', current_user, key.col),
            'Grant it INSERT on the table.');
    ELSIF is_first AND NOT EXISTS (
        SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
        WHERE (indrelid, attname) = (key.root, key.col) AND indisvalid AND indpred IS NULL
    ) THEN
        RAISE WARNING 'no index of % starts with column %, so each backdated ID may read the whole table',
            key.root, quote_ident(key.col)
        USING HINT = format('Before a large import, run: CREATE INDEX ON %s (%I);', key.root, key.col);
    END IF;
    PERFORM snowflake_id.take_import_turn(reltype) FROM pg_class WHERE oid = key.root;

    import.stored := key.root;
    IF NOT has_column_privilege(key.root, key.col, 'SELECT') OR row_security_active(key.root) THEN
        view_name := 'snowflake_stored_' || snowflake_id.digest(tbl::oid || ' ' || key.col, 16);
        import.stored := 'pg_temp.' || view_name;
        PERFORM snowflake_id.create_import_view(tbl, key.col, view_name)
        WHERE to_regclass(import.stored) IS NULL;
    END IF;
    import.col := key.col;

    -- Drawing an ID brings the generator up to the clock, shows the default's node number, and
    -- fails wherever this database may not use that number.
    import.draw_query := 'SELECT ' || key.expression;
    EXECUTE import.draw_query INTO drawn;
    node := (@extschema@.snowflake_decode(drawn, key.layout)).node_id;
    import.watermark := snowflake_id.import_watermark(key.layout);

    import.layout := key.layout;
    import.starts :=
        @extschema@.snowflake_timestamp(snowflake_id.first_timed_id(key.layout), key.layout);
    import.tick_size := key.tick_size;
    sequences := import.tick_size / (snowflake_id.layout_facts(key.layout)).nodes;
    import.first_offset :=
        @extschema@.snowflake_make(import.starts, node, 0, key.layout) % import.tick_size;
    import.last_offset :=
        @extschema@.snowflake_make(import.starts, node, sequences - 1, key.layout) % import.tick_size;
    import.step := coalesce((import.last_offset - import.first_offset) / nullif(sequences - 1, 0), 1);
    RETURN import;
END
$$;

-- Returns the first of this node's IDs, from a given one to the end of its tick, that no row has.
CREATE FUNCTION snowflake_id.first_free_id(import snowflake_id.import, id bigint)
RETURNS bigint LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tick CONSTANT bigint := set_config('snowflake_import.tick', (id - id % import.tick_size)::text, true);
BEGIN
    -- Most IDs are free, and this query is several times quicker to plan than the next.
    IF snowflake_id.look_up(
        format('SELECT $1 FROM %s WHERE %I = $1 LIMIT 1', import.stored, import.col), id, 0, 0) IS NULL
    THEN
        RETURN id;
    END IF;
    RETURN snowflake_id.look_up(format($gap$
        SELECT id + $3 FROM (SELECT %2$I, lead(%2$I) OVER (ORDER BY %2$I) FROM %1$s
                             WHERE %2$I BETWEEN $1 AND $2 AND (%2$I - $1) %% $3 = 0) AS ids (id, next)
        WHERE id < $2 AND (next > id + $3 OR next IS NULL) ORDER BY id LIMIT 1
    $gap$, import.stored, import.col), id, tick + import.last_offset, import.step);
END
$$;

-- Returns an unused ID for a table's key, with a time in the past.
CREATE FUNCTION snowflake_backdate(tbl regclass, ts timestamptz, col name DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
SET row_security = off
-- The tables grow during an import, so a plan that reads all of one must not be chosen or kept.
SET enable_seqscan = off
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    -- A local setting ends with the transaction, or with a rollback to an earlier savepoint, as do
    -- the relations that begin_import() creates.
    setting CONSTANT text := 'snowflake_import.key_'
        || encode(textsend(concat_ws(' ', tbl::oid, col, current_user)), 'hex');
    import snowflake_id.import := nullif(current_setting(setting, true), '')::snowflake_id.import;
    -- A snapshot that lasts for the transaction would show the same to each of its statements.
    began CONSTANT timestamptz :=
        CASE WHEN current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
             THEN now() ELSE statement_timestamp() END;
    tick bigint;
    visited bigint[] := '{}';
    given bigint;
    overflow bigint[];
    id bigint;
BEGIN
    IF ts IS NULL THEN
        RETURN NULL;
    END IF;
    IF import.began IS DISTINCT FROM began THEN
        import := snowflake_id.begin_import(tbl, col, import.began IS NULL);
        import.began := began;
        PERFORM set_config(setting, import::text, true);
        -- Many transactions with one time would each read all the full ticks again. So the connection
        -- remembers the last tick that overflowed and the ID that it led to, while a row has that ID.
        overflow := nullif(current_setting(setting || '_overflow', true), '');
        IF overflow IS NOT NULL AND snowflake_id.last_backdated(overflow[1]) IS NULL THEN
            PERFORM snowflake_id.record_backdated(overflow[1], overflow[2])
            WHERE snowflake_id.first_free_id(import, overflow[2]) IS DISTINCT FROM overflow[2];
        END IF;
    END IF;
    IF ts > clock_timestamp() THEN
        PERFORM snowflake_id.refuse('22023', 'backdate an ID for ' || tbl,
            format('the time %s is in the future', ts),
            'Check its time zone. To give such a row the present time, pass now() instead.');
    ELSIF ts < import.starts THEN
        PERFORM snowflake_id.refuse('22003', 'backdate an ID for ' || tbl,
            format('the time %s is outside layout "%s", whose times start at %s',
                   ts, import.layout, import.starts),
            'Pass that time for older rows, and keep their real time in a column.');
    END IF;

    tick := @extschema@.snowflake_max_id(ts, import.layout) + 1 - import.tick_size;
    WHILE id IS NULL AND tick + import.last_offset <= import.watermark LOOP
        visited := visited || (tick + import.first_offset);
        given := snowflake_id.last_backdated(tick + import.first_offset);
        IF given >= tick + import.last_offset THEN
            tick := greatest(tick + import.tick_size, given - given % import.tick_size);
            CONTINUE;
        END IF;
        id := snowflake_id.first_free_id(import, coalesce(given + import.step, tick + import.first_offset));
        tick := tick + import.tick_size;
    END LOOP;

    IF id IS NULL AND ts < now() - interval '1 minute' THEN
        PERFORM snowflake_id.refuse('55006', 'backdate an ID for ' || tbl,
            format('a transaction that is still open may hold IDs with the time %s', ts),
            'Try again when the oldest transaction that has generated an ID has ended.');
    ELSIF id IS NULL THEN
        EXECUTE import.draw_query INTO id;
    ELSIF cardinality(visited) > 1 THEN
        PERFORM set_config(setting || '_overflow', ARRAY[visited[1], id]::text, false);
    END IF;
    -- The ID is recorded for every tick on the way, so that the next call skips the full ones.
    FOREACH tick IN ARRAY visited LOOP
        PERFORM snowflake_id.record_backdated(tick, id);
    END LOOP;
    RETURN id;
END
$$;
