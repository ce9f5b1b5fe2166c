//! Copies of a server.

use crate::{Server, Setup, output, wait_until};

impl Server {
    /// A base backup, not yet started.
    pub fn backup(&self, setup: Setup) -> Server {
        let copy = setup.blank();
        // The clock's steps would make a spread checkpoint take for ever.
        output(self.tool("pg_basebackup").args(["--no-sync", "-cfast", "-D"]).arg(copy.data()));
        copy
    }

    /// Starts as a streaming standby of `primary`.
    pub fn follow(&mut self, primary: &Server) {
        self.append("standby.signal", "");
        self.append(
            "postgresql.auto.conf",
            &format!("primary_conninfo = '{}'", primary.conninfo()),
        );
        self.start();
    }

    pub fn standby(&self, setup: Setup) -> Server {
        let mut standby = self.backup(setup);
        standby.follow(self);
        standby
    }

    /// Waits until this standby has replayed all that `primary` has committed.
    pub fn catch_up(&self, primary: &Server) {
        // A commit flushes what came before it.
        let lsn = primary.connect().run(
            "BEGIN; SELECT pg_logical_emit_message(true, '', ''); COMMIT; \
             SELECT pg_current_wal_flush_lsn()",
        );
        let (mut db, replayed) =
            (self.connect(), format!("SELECT pg_last_wal_replay_lsn() >= '{lsn}'"));
        wait_until("the standby catches up", || db.run(&replayed) == "t");
    }

    pub fn promote(&self) {
        self.connect().holds("pg_promote()");
    }

    /// What `pg_dump` makes of a database.
    pub fn dump(&self, database: &str) -> String {
        output(self.tool("pg_dump").arg(database))
    }

    /// Restores a dump into a new database.
    pub fn restore(&self, database: &str, dump: &str) -> crate::Db {
        self.connect().run(&format!("CREATE DATABASE {database}"));
        self.psql(database, dump);
        self.connect_to(database)
    }
}
