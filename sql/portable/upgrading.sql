-- The first half of an upgrade; upgraded.sql is the second. The generator has been replaced in place,
-- for the sake of the inserts that are under way. The other helpers are dropped before they are made
-- again, so that a release may rename or reshape them freely.

-- Drops the helpers of earlier releases that this run has not written again, and that nothing uses.
--
-- It goes by their names, since the user may have put functions of their own into the schema.
CREATE FUNCTION snowflake_id.drop_old_helpers()
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_names CONSTANT name[] := '{
        abandon_statements, adopt_offline, advance_hint, after_batch, alphabet, announce,
        announce_adopted, announce_offline, announce_online, announcements,
        array_storage_statements, as_word, assumed_for_bounds, assumed_for_ids, assumed_for_ranges,
        attachment_statements, attempt_of, backfill_block, base_type, batch_statements,
        before_first_row, begin_step, begin_swap, behind_clock, bound_roundness,
        bounds_are_in_layout, calendar_periods, calendar_step, call_flows, called_arguments,
        called_functions, can_be_probed, catalog_state, catch_up, changes_nothing, chosen_key,
        citus_column_obstacles, citus_columns, citus_index_statements, citus_narrow_sequences,
        citus_numbering_obstacles, citus_obstacles, citus_placements, citus_sequence_statements,
        citus_sequences, citus_shards, citus_tables, clause_flows, code_behind, code_doubts,
        code_flows, code_tokens, code_words, column_doubts, column_layout, column_layouts,
        column_name_in_sql, column_of, column_properties, column_takeover, coming_position, compose,
        constraint_copies, constraint_takeover, copied_columns, copy_replica_index, counted_columns,
        counter_of, creating_statements, default_call, default_row_findings, default_sequences,
        default_statements, dependencies, dependency_obstacles, dependent_views, dependents, digest,
        distributing_statements, do_block, domain_bases, dotted_name, doubt_obstacles, draw_above,
        drawing_defaults, drawn_layout, drop_statements, dropping_statements, errors_on_bigint,
        every_key, evident_preset, exact_bits, expired_partitions, expiry_bound, expression_code,
        expression_text, extreme_id, failed_drop_findings, failed_drops, failed_drops_statement,
        fill_batch, find_column, firing_clause, first_and_count, first_hour_repairs, first_lock_key,
        first_timed_id, first_timed_tick, followed_layout, foreign_key_on_shadows, framework_tables,
        gap_findings, generated_columns, generator_calls, generator_grants, generator_uses,
        give_cautions, grant_obstacles, grant_statements, greatest_id, has_announced, has_citus,
        health_parts, holds_rows, id_at, id_bits, identity_obstacles, ids_from, ids_in_bound,
        ids_of_time_in_use, index_copies, index_definition, index_properties, index_renaming,
        index_takeover, inserting_roles, is_citus_worker, is_done, is_due, is_enforced, is_key,
        is_rails_database, is_subscribed, is_view, issue_after, key_arguments, key_columns,
        key_flows, key_generator, key_holders, key_members, key_source_obstacles, keys_by_name,
        keys_of, known_layout, label_statements, late_firing_statements, layout_epoch, layout_facts,
        layout_findings, layout_named, leftover_obstacles, leftover_sequences, likely_meaning,
        literal_pattern, lock_before, lock_briefly, lock_out_readers, lock_partitions, lock_state,
        lock_statements, looks_recent, lost_colocation, marked_words, matching_columns,
        may_act_as_replica, missing_partitions, moving_columns, name_endings,
        name_freeing_statement, name_pattern, name_words, names_for_keys, names_in, names_used_by,
        narrow_dependencies, narrow_indexes, narrow_parts, narrow_serials, narrow_slots,
        narrow_type_words, narrow_types, new_sequence_name, newest_rows, next_id, next_js53_id,
        next_position, next_time, next_twitter_id, non_negative, not_checked, object_name,
        offline_statements, old_generators, old_sequences, on_every_node, on_one_line,
        online_adoption_obstacles, online_column_obstacles, online_name, online_objects,
        online_steps, online_table_obstacles, online_tag, only_counts, operators_in, option_list,
        owned_sequences, packaged_routines, part_type, partition_findings, partition_index_storage,
        partition_key, partition_level_findings, partition_name, partition_not_null_statements,
        partition_ranges, partitioned_id_columns, passed_arguments, pause_polling, plan_adoption,
        plan_online, poll_source, polled_key, polled_layout, polled_table, position_obstacles,
        positional_definitions, positional_functions, positional_patterns, prepare_citus_adoption,
        prepare_partitioning, prepare_unadoption, privilege_obstacles, query_flows, raise_offset,
        range_partitioned_holders, reach_time, reached_arguments, read, read_digits, read_unused,
        rebuild_statements, rebuilding_obstacles, recompile_statements, reduced_value,
        referencing_columns, refresh_obstacles, refuse, refuse_layout, refuse_obstacles,
        refuse_partitioning, refuse_to_generate, refuses_null_times, relation_word,
        remade_index_statements, remade_object_statements, remaining_steps, remake, remote_doubts,
        removal_statements, rename_partition_index, replaced_defaults, replica_index_statement,
        report_failed_drop, require_arguments, require_calendar, require_clear_length,
        require_field, require_fresh_snapshots, require_ids_above, require_layouts,
        require_local_rows, require_named_layouts, require_no_default_rows, require_no_obstacle,
        require_no_online_obstacle, require_no_stale_row, require_operators_on, require_partition,
        require_room, require_room_on_workers, require_timeless_serial, require_turn,
        require_wide_chunks, result_list, revoking_statements, role_name, routine_code,
        routine_obstacles, routine_parts, routine_statements, row_times, run_statements,
        running_statements, seconds_part, sequence_callers, sequence_obstacles, sequence_state,
        sequence_statements, sequence_takeover, sequence_uses, serial_findings, server_findings,
        server_status, shadow_statements, shadowed_tables, shadows, short_columns, silence_triggers,
        some_default_names_a_layout, spare_sequence, stale_row_query, state_of, statement_flows,
        statement_may_join, store_state, stored_expressions, subscribed_tables, survey_keys,
        swap_locks, swap_statements, swapped_tables, table_digest, table_stand_in, table_tree,
        tablespace_clause, tag_in, takes_only_narrow, temporal_key_statements, ticks_at,
        tied_tables, time_between, time_of, time_readers, tokens, touch_target, trial_doubts,
        trial_failure, trials, trigger_doubts, try_locks, try_statements, type_error_in,
        unadoption_statements, undistributed_steps, unfilled_tables, use_one_connection_per_node,
        user_code, user_routines, user_tables, uuid_of, vague_names, view_statements,
        visible_rows_query, wanted_keys, warn_of_idle_pattern, warn_of_many_locks, warn_of_old_ids,
        warn_of_stale_times, watermark, watermark_findings, widened_definition, widened_parts,
        widened_pattern, widening_obstacles, widening_statements, width_findings,
        with_names_replaced, with_same_operators, with_suffix, write_digits}';
    this_run CONSTANT xid :=
        (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_id.release'::regproc);
    unused text;
BEGIN
    -- Dropping a helper may free those that it called.
    WHILE current_setting('snowflake_update.old_release') <> '' LOOP
        SELECT string_agg(oid::regprocedure::text, ', ') INTO unused
        FROM pg_proc
        WHERE pronamespace = 'snowflake_id'::regnamespace AND proname = ANY (old_names)
          AND NOT xmin = this_run
          AND NOT EXISTS (SELECT FROM pg_depend
                          WHERE (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid));
        EXIT WHEN unused IS NULL;
        EXECUTE 'DROP ROUTINE ' || unused;
    END LOOP;
END
$$;

DO $$
BEGIN
    PERFORM snowflake_id.drop_old_helpers();
    IF pg_catalog.current_setting('snowflake_update.old_release') = '0.3.0' THEN
        DROP TYPE IF EXISTS snowflake_id.adoption, snowflake_id.code, snowflake_id.doubt,
            snowflake_id.flow, snowflake_id.obstacle, snowflake_id.online_request,
            snowflake_id.online_step, snowflake_id.shadowed_table, snowflake_id.table_column CASCADE;
    END IF;
END
$$;
