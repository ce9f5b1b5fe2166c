-- Tables may hold IDs from before the extension was last dropped; see horizon.sql.
SELECT snowflake_id.seed_horizon();
