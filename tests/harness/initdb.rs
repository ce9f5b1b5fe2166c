//! New data directories. Copying one takes a tenth of the time that initdb does.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::Server;
use crate::process::{hand_over, output, program};

impl Server {
    pub(crate) fn make_data_directory(&self) {
        output(program("cp").arg("-a").arg(self.pristine_directory()).arg(self.data()));
        self.renew_system_identifier();
    }

    /// What this server's initdb makes. It stays in `TMPDIR`, which the scripts delete.
    fn pristine_directory(&self) -> PathBuf {
        static MADE: Mutex<BTreeMap<PathBuf, PathBuf>> = Mutex::new(BTreeMap::new());
        let initdb = || {
            let directory = tempfile::tempdir().unwrap().keep();
            hand_over(&directory);
            let options = ["--no-sync", "-k", "-Atrust", "-Upostgres", "-EUTF8", "--no-locale"];
            output(self.tool("initdb").args(options).arg(&directory));
            directory
        };
        MADE.lock().unwrap().entry(self.bindir()).or_insert_with(initdb).clone()
    }

    /// Makes the copy a server of its own. The identifier is the first field of the control file,
    /// and pg_resetwal brings that file's checksum and the WAL into line with it.
    fn renew_system_identifier(&self) {
        let identifier = fastrand::i64(1 << 62..);
        let control = File::options().write(true).open(self.data().join("global/pg_control"));
        control.unwrap().write_all(&identifier.to_ne_bytes()).unwrap();
        output(self.tool("pg_resetwal").arg("--force").arg(self.data()));
    }
}
