-- Prepares the generator of 0.2.0 or 0.3.0 to be replaced, and notes where it stands.
--
-- The inserts that are under way go on in the old body of next_id() or next_twitter_id(). They wait
-- at their first look at a state, and upgrade_after.sql then leads them to today's generator.
DO $$
DECLARE
    old record;
    state bigint;
BEGIN
    IF to_regclass('snowflake_id.twitter_state') IS NULL OR to_regclass('snowflake_id.twitter_seal') IS NOT NULL THEN
        RETURN;
    END IF;
    -- These wait for every transaction that has drawn an ID, and keep the others out.
    ALTER SEQUENCE snowflake_id.twitter_state CACHE 1;
    ALTER SEQUENCE snowflake_id.js53_state CACHE 1;
    FOR old IN SELECT * FROM (VALUES ('js53', 8, 478390625343), ('twitter', 12, 0)) AS each (name, width, epoch) LOOP
        state := coalesce(pg_sequence_last_value(concat('snowflake_id.', old.name, '_state')), 0);
        PERFORM set_config('snowflake_update.node', (state & 1023)::text, true),
                set_config('snowflake_update.tick_' || old.width, CASE WHEN state < 1024 THEN 0 ELSE old.epoch + 1 + (
                    (state >> 10) + coalesce(pg_sequence_last_value(concat('snowflake_id.', old.name, '_counter')), 0)
                    >> old.width) END::text, true);
    END LOOP;

    ALTER TYPE snowflake_id.layout
        ADD ATTRIBUTE low_bits integer, ADD ATTRIBUTE time_bits integer, ADD ATTRIBUTE worker_bits integer,
        ADD ATTRIBUTE unit integer, ADD ATTRIBUTE sequence_shift integer, ADD ATTRIBUTE datacenter_shift integer,
        ADD ATTRIBUTE worker_shift integer, ADD ATTRIBUTE first_id bigint, ADD ATTRIBUTE last_id bigint;
    DROP FUNCTION IF EXISTS snowflake_id.announcements, snowflake_id.watermark;
    DROP VIEW IF EXISTS snowflake_layouts;
END
$$;
