//! Until the restart, the version that came first generates and the other refuses (I8).

use harness::*;

use crate::{RELEASES, install_current, released};

const NEXT: &str = "SELECT snowflake_nextval()";
/// With this, the versions' segments differ in size, which PostgreSQL 17 and later compare.
const MANY_PREPARED: &str = "max_prepared_transactions = 1000";

/// No way to an ID is open, however often it is tried, and the connection stays usable.
fn assert_refuses(db: &mut Db) {
    for call in [NEXT, NEXT, "SELECT snowflake_series(2)", "SELECT snowflake_advance(1)"] {
        let error = db.fails(call, "55000", "another version of snowflake_id");
        assert_eq!(error.hint(), Some("Restart the server."));
    }
    db.expect("SELECT node_id FROM snowflake_decode(1541815603606036480)", "378");
}

#[test]
fn this_version_refuses_after_a_release() {
    for (release, conf) in RELEASES.into_iter().flat_map(|it| [(it, ""), (it, MANY_PREPARED)]) {
        let (_turn, mut server) = released(release, &format!("fsync = on\n{conf}"));
        let (mut old, mut seen) = (server.connect(), Seen::default());
        old.run("LOAD 'snowflake_id'");
        install_current();
        // The keeper that version 0.2.0 starts here loads the new library.
        seen.draw(&mut old);

        let mut new = server.connect();
        assert_refuses(&mut new);
        seen.draw(&mut old);
        new.run("ALTER EXTENSION snowflake_id UPDATE");
        assert_refuses(&mut new);
        // The check goes on after the refusal, and must leave no lock behind.
        new.run("BEGIN; SELECT FROM snowflake_health()");
        assert_refuses(&mut server.connect());
        seen.draw(&mut old);

        server.set_clock(-HOUR);
        server.restart();
        seen.draw(&mut server.connect());
        assert!(!server.log().contains("\"snowflake_id keeper\" (PID"), "the keeper failed");
    }
}

#[test]
fn a_release_refuses_after_this_version() {
    for release in RELEASES {
        let ((_turn, mut server), mut seen) = (released(release, ""), Seen::default());
        seen.draw(&mut server.connect());
        server.restart();
        let mut old = server.connect();
        old.run("LOAD 'snowflake_id'");

        install_current();
        let mut new = server.connect();
        seen.draw(&mut new);
        // From PostgreSQL 17 on, the server refuses first, and only 0.3.0 rewords that.
        let (state, words) = if release != "0.3.0" && new.int("SHOW server_version_num") >= 170000 {
            ("XX000", "segment size does not match")
        } else {
            ("55000", "Restart the server")
        };
        old.fails("SELECT snowflake_series(1)", state, words);
        // On PostgreSQL 15 and 16 a release can't repeat its refusal, but fails in another way.
        assert!(old.try_text(NEXT).is_err());
        seen.draw(&mut new);
    }
}
