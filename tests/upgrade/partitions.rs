//! Partitions that version 0.2.0 made.

use harness::manual::example;

use crate::{released, upgrade};

#[test]
fn the_changelog_gives_old_partitions_their_replica_identity() {
    let (_turn, mut server) = released("0.2.0", "");
    server.connect().run(
        "CREATE TABLE events (id bigint NOT NULL DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         CREATE UNIQUE INDEX by_id ON events (id);
         ALTER TABLE events REPLICA IDENTITY USING INDEX by_id;
         SELECT snowflake_partition('events', '1 day');
         CREATE PUBLICATION events FOR TABLE events;
         INSERT INTO events DEFAULT VALUES",
    );
    upgrade(&mut server);
    let mut db = server.connect();
    db.run("ALTER EXTENSION snowflake_id UPDATE");
    db.fails("DELETE FROM events", "55000", "does not have a replica identity");
    db.run(&example("CHANGELOG.md", "sql replica identity"));
    db.expect("DELETE FROM events RETURNING true", "t");
}
