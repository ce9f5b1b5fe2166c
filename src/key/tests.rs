//! Tests that run inside one backend. The server is datacenter 3, worker 7.

#[pgrx::pg_schema]
mod tests {
    use pgrx::prelude::*;
    use snowflake_id_core::time::UnixMillis;

    use crate::key::host::Postgres;
    use crate::time::{timestamp, unix_micros};
    use snowflake_id_core::host::DatabaseHost;

    fn one<T: FromDatum + IntoDatum>(sql: &str) -> T {
        Spi::get_one(sql).unwrap().unwrap()
    }

    #[pg_test]
    fn an_id_holds_this_node() {
        assert_eq!(one::<i32>("SELECT snowflake_node_id()"), 103);
        let fields =
            "SELECT (datacenter_id, worker_id)::text FROM snowflake_decode(snowflake_nextval())";
        assert_eq!(one::<String>(fields), "(3,7)");
    }

    #[pg_test]
    fn the_sequence_covers_every_id() {
        let time: TimestampWithTimeZone = one("SELECT snowflake_timestamp(snowflake_nextval())");
        let horizon = Postgres.read_database().unwrap();
        assert!(horizon.time.micros() >= unix_micros(time));
        assert!(horizon.lsn > 0);
        assert!(one::<i64>("SELECT last_value FROM snowflake_id.horizon") >= horizon.time.0);
    }

    #[pg_test]
    fn times_convert_as_postgresql_does() {
        let time: TimestampWithTimeZone = one("SELECT to_timestamp(1656432460.105)");
        assert_eq!(unix_micros(time), 1_656_432_460_105_000);
        assert_eq!(timestamp(UnixMillis(1_656_432_460_105)), time);
        assert!(timestamp(UnixMillis::MAX).is_infinity());
    }

    #[pg_test]
    fn core_lastval_is_undisturbed() {
        Spi::run("CREATE SEQUENCE s START 42; SELECT nextval('s')").unwrap();
        // Long enough that this backend moves the horizon.
        Spi::run("SELECT pg_sleep(0.6)").unwrap();
        let id: i64 = one("SELECT snowflake_nextval()");
        assert_eq!(one::<i64>("SELECT lastval()"), 42);
        assert_eq!(one::<i64>("SELECT snowflake_lastval()"), id);
    }

    #[pg_test(error = "this connection has not generated a snowflake ID yet")]
    fn lastval_needs_an_id() {
        Spi::run("SELECT snowflake_lastval()").unwrap();
    }
}
