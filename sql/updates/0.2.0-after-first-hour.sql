SELECT snowflake_id.warn_of_stale_times();
