-- How an adoption refuses.

-- Whether a message names nothing in a schema that the caller may not use.
CREATE FUNCTION snowflake_id.may_be_shown(message text)
RETURNS boolean LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT NOT EXISTS (
        SELECT FROM pg_namespace
        WHERE CASE WHEN strpos(message, nspname) > 0 AND NOT has_schema_privilege(oid, 'USAGE') THEN
            message ~ concat('(^|[ (,])"?', snowflake_id.literal_pattern(replace(nspname, '"', '""')), '"?[.]') END)
$$;

-- A pattern that matches some names, and all that another pattern does.
CREATE FUNCTION snowflake_id.pattern_with(pattern text, names text[])
RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat(pattern || '|', '^(',
                      string_agg(DISTINCT snowflake_id.literal_pattern(name), '|'), ')$')
        FROM unnest(names) AS name);

-- Raises the first of some obstacles and doubts, if there are any, and lists the next hundred.
--
-- The hint has the patterns for all the doubts, so that one more call gets past them.
CREATE FUNCTION snowflake_id.refuse_obstacles(
    plan snowflake_id.adoption, obstacles snowflake_id.obstacle[], doubts snowflake_id.doubt[] DEFAULT '{}')
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    WITH doubt AS MATERIALIZED (
        -- Of several doubts about one thing, the first has the best evidence. But keep_narrow ends all of
        -- a function's doubts at once, so each of those is shown.
        SELECT DISTINCT ON (full_name, in_function) *
        FROM unnest(doubts) WITH ORDINALITY,
             LATERAL (SELECT CASE WHEN cause ^@ 'function ' AND remedy IS NOT NULL THEN cause END) AS own (in_function)
        WHERE (full_name COLLATE "default" ~ plan.keep_narrow) IS NOT TRUE ORDER BY full_name, in_function, ordinality
    ), advice AS (
        SELECT concat_ws(' ',
            CASE WHEN bool_or(remedy IS NULL) THEN format('To change to bigint what holds the key, pass also_widen => %L.',
                snowflake_id.pattern_with(plan.also_widen, array_agg(full_name) FILTER (WHERE remedy IS NULL))) END,
            string_agg(DISTINCT remedy, ' '),
            format('To leave what is harmless as it is, pass keep_narrow => %L.',
                   snowflake_id.pattern_with(plan.keep_narrow, array_agg(full_name))))
        FROM doubt WHERE snowflake_id.may_be_shown(cause) HAVING count(*) > 0
    ), reason AS MATERIALIZED (
        SELECT *, snowflake_id.may_be_shown(cause) AS is_shown FROM (
            SELECT state, cause, hint, min(ordinality) AS rank FROM unnest(obstacles) WITH ORDINALITY GROUP BY 1, 2, 3
            UNION ALL
            SELECT '55000', cause, NULL, NULL FROM doubt) AS every
    ), shown AS (
        SELECT state, cause, hint, rank FROM reason WHERE is_shown
        UNION ALL
        SELECT '42501', 'something in a schema that you may not use stands in the way',
               'Run it as a role that may use every schema, which is told what.', NULL
        FROM reason WHERE NOT is_shown HAVING count(*) > 0
    )
    SELECT snowflake_id.refuse(state, plan.attempt, cause, concat_ws(' ', hint, (TABLE advice)),
                               string_agg('Also, ' || cause || '.', chr(10)) OVER following)
    FROM shown
    WINDOW following AS (ORDER BY rank, state DESC, cause COLLATE "C" ROWS BETWEEN 1 FOLLOWING AND 100 FOLLOWING)
$$;

-- Refuses a transaction that would not see what was committed while it waited for a lock.
CREATE FUNCTION snowflake_id.require_fresh_snapshots(attempt text)
RETURNS void LANGUAGE sql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse('25000', attempt, 'this transaction''s snapshot may hide its newest rows',
        'Run it after BEGIN ISOLATION LEVEL READ COMMITTED, or SET default_transaction_isolation = ''read committed''.')
    WHERE current_setting('transaction_isolation') NOT LIKE 'read %'
$$;

-- Refuses an adoption that changes a table which the caller does not own, or cannot read whole.
CREATE FUNCTION snowflake_id.require_ownership(plan snowflake_id.adoption)
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    WITH member AS (SELECT tbl FROM snowflake_id.key_members(plan.moving))
    SELECT snowflake_id.refuse_obstacles(plan, array_agg(('42501', cause, hint)::snowflake_id.obstacle ORDER BY rank, cause))
    FROM (
        SELECT 1, format('you do not own table %s', oid::regclass),
               'Run it as a role that owns the table, and those whose columns must be widened.'
        FROM pg_class WHERE oid IN (TABLE member UNION SELECT tbl FROM unnest(plan.narrow))
                        AND NOT (pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'USAGE'))
        UNION ALL
        SELECT 2, format('row-level security may hide the greatest ID of %s from you', tbl),
               'In one transaction: set NO FORCE ROW LEVEL SECURITY, change the table, and force it again.'
        FROM member WHERE row_security_active(tbl)
    ) AS found (rank, cause, hint) HAVING count(*) > 0
$$;
