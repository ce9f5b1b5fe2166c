//! The writers and the poller, which reconnect whenever they must.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastrand::Rng;
use harness::{Db, sleep_ms};

use crate::site::{LAYOUTS, Site};

/// Runs `work` over and over. It returns whether to keep its connection.
fn keep_working(
    site: &Site,
    database: &str,
    done: &AtomicBool,
    mut work: impl FnMut(&mut Db) -> Result<bool, postgres::Error>,
) {
    let mut connection = None;
    while !done.load(SeqCst) {
        let primary = site.primary.read().unwrap();
        connection = connection.or_else(|| Db::open(primary.clone().dbname(database)).ok());
        match connection.as_mut().map(&mut work) {
            Some(Ok(true)) => continue,
            Some(Ok(false)) | None => {}
            // A crash may end the connection. Nothing else may go wrong.
            Some(Err(error)) => {
                assert!(error.code().is_none_or(|code| code.code().starts_with("57P")), "{error:?}")
            }
        }
        connection = None;
        drop(primary);
        sleep_ms(20);
    }
}

pub fn write(site: &Site, database: &str, mut rng: Rng, done: &AtomicBool) {
    keep_working(site, database, done, |db| {
        let (layout, rows, cache) = (rng.usize(..2), rng.u32(1..4000), [1, 1, 500][rng.usize(..3)]);
        let text = LAYOUTS[layout].text;
        let call = format!("snowflake_nextval('{text}')");
        let source = match rng.u8(..8) {
            0 if layout == 0 => {
                "INSERT INTO outbox SELECT FROM generate_series(1, 3) RETURNING id".into()
            }
            0 => format!("INSERT INTO t SELECT {call} FROM generate_series(1, 10) RETURNING id"),
            1..4 => format!("SELECT snowflake_series({rows}, '{text}')"),
            _ => format!("SELECT {call} FROM generate_series(1, {rows})"),
        };
        db.try_text(&format!("BEGIN; SET LOCAL snowflake_id.cache_size = {cache}"))?;
        site.draw(db, layout, &source, cache > 1)?;
        // Some commit late, which is what a poller without the watermark can't cope with.
        if source.contains("outbox") {
            sleep_ms(rng.u64(..30) >> rng.u8(..5));
        }
        db.try_text(if rng.u8(..4) > 0 { "COMMIT" } else { "ROLLBACK" })?;
        if site.ahead.load(SeqCst) {
            sleep_ms(rng.u64(..60));
        }
        Ok(rng.u8(..100) > 0)
    });
}

fn poll(site: &Site, db: &mut Db) -> Result<(), postgres::Error> {
    let mut polled = site.polled.lock().unwrap();
    let sql = "SELECT id FROM outbox WHERE id > $1 AND id <= snowflake_watermark() ORDER BY id";
    let rows = db.client.query(sql, &[polled.last().unwrap_or(&-1)])?;
    polled.extend(rows.iter().map(|row| row.get::<_, i64>(0)));
    Ok(())
}

pub fn keep_polling(site: &Site, done: &AtomicBool) {
    keep_working(site, "postgres", done, |db| {
        sleep_ms(5);
        poll(site, db).map(|()| true)
    });
}

/// Asserts that the poller has seen every committed row exactly once, and returns how many.
pub fn finish_polling(site: &Site) -> usize {
    let mut db = Db::open(&site.primary.read().unwrap()).unwrap();
    // The last ID's tick has to end.
    sleep_ms(10);
    poll(site, &mut db).unwrap();
    let stored: Vec<i64> =
        db.client.query_one("SELECT array_agg(id ORDER BY id) FROM outbox", &[]).unwrap().get(0);
    let polled = site.polled.lock().unwrap();
    assert!(*polled == stored, "the poller saw {} of {} rows", polled.len(), stored.len());
    stored.len()
}
