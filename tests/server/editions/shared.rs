//! Tests of the shared SQL, run again with the plain-SQL edition in place of the extension.
//!
//! The harness installs that edition when `SNOWFLAKE_EDITION=plain`, so any other test can be tried too.

use std::process::Command;

/// Runs the tests of this program whose names contain a filter, but for those that are skipped.
fn run_again(filters: &[&str], skipped: &[&str]) {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.env("SNOWFLAKE_EDITION", "plain").arg("--test-threads=1").args(filters);
    tests.args(skipped.iter().chain(&["editions::"]).flat_map(|name| ["--skip", name]));
    if let Some(stock) = std::env::var_os("SNOWFLAKE_STOCK_BINDIR") {
        tests.env("SNOWFLAKE_BINDIR", stock);
    }
    let result = tests.output().unwrap();
    let report = String::from_utf8_lossy(&result.stdout);
    assert!(result.status.success(), "{report}");
    for filter in filters {
        assert!(report.contains(filter), "no test is named {filter}");
    }
}

#[test]
fn partitions() {
    // That one creates the extension itself.
    let skipped = ["new_partitions_are_like_their_parent"];
    run_again(&["partition::", "partition_expiry::"], &skipped);
}

#[test]
fn imports() {
    // That one does what SQL alone cannot.
    run_again(&["import::"], &["a_record_inside_another"]);
}

#[test]
fn adoption() {
    run_again(
        &[
            "adopt::code::",
            "adopt::copies::",
            "adopt::narrow::",
            "adopt::rights::",
            "every_kind_of_key",
            "what_goes_by_positions_is_refused",
            "references_are_widened_and_everything_is_kept",
            "it_runs_with_the_callers_rights",
            "an_application_ends_as_if",
            "no_write_is_lost_and_an_owner_needs_no_other_privilege",
            "a_key_goes_back_to_a_sequence_above_its_ids",
        ],
        &[],
    );
}

/// The tests in `following.rs` cover the rest.
#[test]
fn polling() {
    run_again(&["it_refuses_a_place_that_the_layout_cannot_reach"], &[]);
}

#[test]
fn the_health_check() {
    run_again(
        &[
            "partitions_by_a_reference_to_the_key",
            "a_narrow_serial_near_its_end",
            "a_narrow_partition_is_reported_as_its_root",
            "it_warns_five_years_before_a_layout_ends",
            "bounds_and_defaults_are_read_where",
        ],
        &[],
    );
}
