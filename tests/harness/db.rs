//! A connection, with results as text.

use std::io::Write;
use std::sync::{Arc, Mutex};

use postgres::error::DbError;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

pub struct Db {
    pub client: Client,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Db {
    pub fn open(config: &Config) -> Result<Self, postgres::Error> {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&notices);
        let mut config = config.clone();
        config.notice_callback(move |notice| heard.lock().unwrap().push(notice.message().into()));
        Ok(Self { client: config.connect(NoTls)?, notices })
    }

    /// The last result as `psql -At` prints it.
    pub fn try_text(&mut self, sql: &str) -> Result<String, postgres::Error> {
        let mut rows = Vec::new();
        for message in self.client.simple_query(sql)? {
            match message {
                SimpleQueryMessage::RowDescription(_) => rows.clear(),
                SimpleQueryMessage::Row(row) => {
                    let fields: Vec<_> = (0..row.len()).map(|i| row.get(i).unwrap_or("")).collect();
                    rows.push(fields.join("|"));
                }
                _ => {}
            }
        }
        Ok(rows.join("\n"))
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        match self.try_text(sql) {
            Ok(text) => text,
            Err(error) => panic!("{sql:.4000}\n{error:?}"),
        }
    }

    #[track_caller]
    pub fn expect(&mut self, sql: &str, expected: &str) {
        assert_eq!(self.run(sql), expected, "{sql}");
    }

    #[track_caller]
    pub fn holds(&mut self, condition: &str) {
        self.expect(&format!("SELECT {condition}"), "t");
    }

    #[track_caller]
    pub fn int(&mut self, sql: &str) -> i64 {
        self.run(sql).parse().unwrap()
    }

    #[track_caller]
    pub fn nextval(&mut self) -> i64 {
        self.int("SELECT snowflake_nextval()")
    }

    /// The values of `call`, made `count` times in one statement.
    pub fn try_draw(&mut self, call: &str, count: u64) -> Result<Vec<i64>, postgres::Error> {
        let sql = format!("SELECT array_agg({call}) FROM generate_series(1, {count})");
        Ok(self.client.query_one(&sql, &[])?.get(0))
    }

    #[track_caller]
    pub fn draw(&mut self, call: &str, count: u64) -> Vec<i64> {
        self.try_draw(call, count).unwrap()
    }

    /// Asserts an error with this SQLSTATE, and with `words` in its message or hint.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, state: &str, words: &str) -> DbError {
        let error = self.try_text(sql).expect_err(sql);
        let error = error.as_db_error().unwrap_or_else(|| panic!("{sql}\n{error:?}")).clone();
        let text = format!("{} {}", error.message(), error.hint().unwrap_or(""));
        assert!(error.code().code() == state && text.contains(words), "{sql}\n{error:?}");
        if stops_inserts(sql, &error) {
            self.require_an_error_in_the_check(&error);
        }
        error
    }

    /// The rule that every fault in the suite is held to: whenever inserts fail, the check says so.
    #[track_caller]
    fn require_an_error_in_the_check(&mut self, fault: &DbError) {
        // Most roles may not call it.
        let available = "SELECT has_function_privilege(to_regproc('snowflake_health'), 'EXECUTE')";
        if self.run(available) == "t" {
            let found = self.run("SELECT severity, code FROM snowflake_health()");
            assert!(found.starts_with("error|"), "no error for {fault}, but: {found}");
        }
    }

    /// Copies the numbers from 1 to `count` into `target`, a table and one of its columns.
    pub fn copy(&mut self, target: &str, count: u64) -> Result<u64, postgres::Error> {
        let mut writer = self.client.copy_in(&format!("COPY {target} FROM STDIN"))?;
        let lines: String = (1..=count).map(|n| format!("{n}\n")).collect();
        // A failure shows when the copy is finished.
        let _ = writer.write_all(lines.as_bytes());
        writer.finish()
    }

    /// The notices and warnings since the last call, one a line.
    pub fn notices(&mut self) -> String {
        std::mem::take(&mut *self.notices.lock().unwrap()).join("\n")
    }
}

/// Whether a statement that draws an ID as a column default does has failed through no fault of its own.
fn stops_inserts(sql: &str, error: &DbError) -> bool {
    let draws = sql.ends_with("SELECT snowflake_nextval()") || sql.contains("DEFAULT VALUES");
    // A read-only transaction, a cancel, a missing privilege, a missing function, a parallel operation.
    draws && !["25006", "57014", "42501", "42883", "25000"].contains(&error.code().code())
}
